// Making anchors, and the kinds of receiver that one may be.

import { freeName } from "./building.js";
import { rounded, roundedPoint } from "./geometry.js";

/** The receiver that a gateway is. */
export const LEVELS_ONLY = "Gateway (levels)";
/** Receivers that send no IQ, by their label, with what they report. */
const WITHOUT_ARRAY = {
  "Angles (u-blox)": ["azimuth", "elevation"],
  "Range and angle": ["range", "azimuth"],
  "Range only": ["range"],
  [LEVELS_ONLY]: ["level"],
};
/** A ceiling anchor hangs this far under the next floor, unless the user says otherwise. */
export const UNDER_CEILING_M = 0.3;

export const receiversOf = (values, boards) => [
  ...new Set([...boards, ...Object.keys(values.arrays ?? {}), ...Object.keys(WITHOUT_ARRAY)]),
];

export function receiverOf({ array, measures = ["range", "azimuth"] }) {
  return (
    array ??
    Object.keys(WITHOUT_ARRAY).find((label) => `${WITHOUT_ARRAY[label]}` === `${measures}`) ??
    measures.join(", ")
  );
}

/** Another kind of receiver is another board, so the old one's calibration goes. */
export function setReceiver(anchor, receiver) {
  if (receiverOf(anchor) === receiver && (anchor.array || anchor.measures)) return;
  for (const key of ["array", "measures", "calibration"]) delete anchor[key];
  Object.assign(
    anchor,
    Object.hasOwn(WITHOUT_ARRAY, receiver) ? { measures: WITHOUT_ARRAY[receiver] } : { array: receiver },
  );
  if (isGateway(anchor)) for (const key of ["yaw_deg", "pitch_deg", "roll_deg"]) delete anchor[key];
}

/** A gateway faces no way. */
export const isGateway = (anchor) => receiverOf(anchor) === LEVELS_ONLY;
export const isTurnable = (thing) => thing?.position_m && !isGateway(thing);
/** Nor is anything known of the facing of an anchor that is only an id and a position. */
export const isAimed = (anchor) =>
  !isGateway(anchor) && ["array", "measures", "yaw_deg", "pitch_deg", "roll_deg"].some((key) => key in anchor);

export const maySendIq = ({ anchors = [] }) => !anchors.length || anchors.some((anchor) => anchor.array);

/** The built-in model is for IQ. So a site loses it with its last array, and a new one regains it with its first. */
export function fitModel(values, isNewSite) {
  if (!maySendIq(values) && values.model === "builtin") delete values.model;
  else if (maySendIq(values) && isNewSite) values.model ??= "builtin";
}

export function setSurveyed(anchor, isSurveyed) {
  if (isSurveyed) delete anchor.surveyed;
  else anchor.surveyed = false;
}

export const isRough = (anchor) => anchor.surveyed === false;

/** Add an anchor, and return its id. Without an `id` it gets the next free one. */
export function addAnchor(values, { id, position_m, yaw_deg = 0, pitch_deg = -90, receiver, isSurveyed = false }) {
  values.anchors ??= [];
  id ??= freeName(
    "anchor-",
    values.anchors.map((anchor) => anchor.id),
  );
  const anchor = { id, position_m: roundedPoint(position_m), yaw_deg: rounded(yaw_deg), pitch_deg };
  setReceiver(anchor, receiver);
  setSurveyed(anchor, isSurveyed);
  values.anchors.push(anchor);
  return id;
}
