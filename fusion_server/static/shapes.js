// The types that the modules share, for `tsc`. No page loads this file, and it exports nothing, so its names are global.
// Those from `Position` to `TagTelemetry` are the parts of the REST API's answers that the pages read.

/** @typedef {number[]} Point [x, y] or [x, y, z]. */

/**
 * @typedef {object} Position
 * @property {string} tag
 * @property {number} time_s
 * @property {number} x_m
 * @property {number} y_m
 * @property {number} z_m
 * @property {number} radius95_m
 * @property {number} anchors How many heard the packet.
 * @property {string[]} zones
 * @property {string} floor
 * @property {boolean} inside
 * @property {number} [vx_m_s] A position from the history has no velocity.
 * @property {number} [vy_m_s]
 * @property {boolean} [shared_id]
 * @property {boolean} [restored]
 * @property {number} [stale_s]
 * @property {number} [true_x_m] Only a simulated tag has a true position.
 * @property {number} [true_y_m]
 */

/**
 * @typedef {object} Site
 * @property {string} name
 * @property {string} time_zone
 * @property {Area} area
 * @property {Floor[]} floors Empty in a site that names none.
 * @property {Wall[]} walls
 * @property {Stairs[]} stairs
 * @property {Zone[]} zones
 * @property {Box[]} furniture
 * @property {Box | null} floor_plan
 * @property {Record<string, string>} tags Names, by tag id.
 * @property {Tracking} tracking
 * @property {string} revision
 * @property {string} engine
 * @property {boolean} history
 * @property {number} history_sample_s
 */

/**
 * @typedef {object} Area
 * @property {Point} min_m
 * @property {Point} max_m
 * @property {Point[][] | null} outline_m
 */

/**
 * @typedef {object} Floor
 * @property {string} name
 * @property {number} level_m
 * @property {Box | null} plan
 * @property {Point[][] | null} [outline_m]
 */

/**
 * @typedef {object} Box
 * @property {Point} min_m
 * @property {Point} max_m
 */

/**
 * @typedef {object} Wall
 * @property {[number, number][]} line_m
 * @property {string | null} floor
 * @property {string | null} material
 */

/**
 * @typedef {object} Stairs
 * @property {Point[]} line_m
 * @property {string | null} floor
 */

/**
 * @typedef {object} Zone
 * @property {string} name
 * @property {Point[]} polygon_m
 * @property {string | null} floor
 */

/**
 * @typedef {object} Tracking
 * @property {number} stale_s
 */

/**
 * @typedef {object} Anchor
 * @property {string} id
 * @property {Point} position_m
 * @property {Point} boresight
 * @property {boolean} aimed
 * @property {string} floor
 * @property {boolean} up
 * @property {string} state
 * @property {string | null} problem
 * @property {string | null} release
 * @property {boolean} behind
 * @property {number} reports_hz
 * @property {number | null} bearing_residual_deg
 * @property {Fault | null} fault
 */

/**
 * @typedef {object} Fault
 * @property {string} kind
 * @property {string} message
 * @property {Record<string, Record<string, unknown>> | null} change By anchor id, the site file's keys that mend it.
 */

/**
 * @typedef {object} Alert
 * @property {number} id
 * @property {"active" | "acknowledged" | "cleared"} state
 * @property {string} type
 * @property {string} rule
 * @property {string} message
 * @property {string | null} tag
 * @property {string | null} name
 * @property {string | null} anchor
 * @property {string | null} cause
 * @property {string | null} zone
 * @property {string[]} zones
 * @property {number | null} x_m
 * @property {number | null} y_m
 * @property {string | null} floor
 * @property {number} time_s
 * @property {number | null} acknowledged_s
 * @property {number | null} cleared_s
 * @property {number | null} ended_s
 * @property {string | null} acknowledged_by
 * @property {string | null} cleared_by
 */

/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {string} when
 * @property {boolean} enabled
 * @property {string | null} zone
 * @property {string[]} zones
 * @property {string | null} kind
 * @property {Record<string, string>} labels
 * @property {number | null} for_s
 * @property {string | null} hours
 * @property {string[]} days
 * @property {number | null} limit
 * @property {number | null} speed_m_s
 * @property {number | null} distance_m
 * @property {string | null} other_kind
 * @property {Record<string, string>} other_labels
 * @property {string | null} paired_by
 * @property {string | null} button
 * @property {number | null} above_c
 * @property {number | null} below_c
 */

/**
 * @typedef {object} TagTelemetry
 * @property {string} tag
 * @property {number} time_s
 * @property {number | null} battery_percent
 * @property {number | null} battery_v
 * @property {boolean | null} battery_low
 * @property {number | null} temperature_c
 * @property {boolean | null} moving
 */

/**
 * A tag on the map. `shown` is where it is drawn, on its way to its position.
 * @typedef {{
 *   id: string,
 *   label: string,
 *   position: Position,
 *   trail: Position[],
 *   shown?: Pick<Position, "x_m" | "y_m" | "radius95_m" | "true_x_m" | "true_y_m"> | null,
 *   matches?: boolean,
 * }} Tag
 */

/** @typedef {ReturnType<typeof import("./floors.js").floorsOf>[number]} FurnishedFloor A floor with what stands on it. */
/** @typedef {import("./model.js").Model} Model */

/**
 * What the parts of the map's page share.
 * @typedef {{
 *   model: Model,
 *   selection: import("./selection.js").Selection,
 *   replay: import("./replay.js").Replay,
 *   nearest: import("./nearest.js").Nearest,
 *   heat: import("./heat.js").Heat,
 *   inspection: import("./inspection.js").Inspection,
 *   learning: import("./sheets/learning.js").Learning,
 *   plans: import("./map/plans.js").Plans,
 * }} State
 */

/** @typedef {HTMLElement & Record<string, any>} PageElement An element whose kind only the page's HTML says. */
