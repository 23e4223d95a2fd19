// The parts of the editor beyond drawing. Each is a function of the editor, which adds its panels, layers and tools.

import { commissioning } from "./commissioning/panel.js";
import { forecast } from "./panels/forecast.js";
import { walkPanel } from "./panels/walk.js";

export const EXTENSIONS = [forecast, walkPanel, commissioning];
