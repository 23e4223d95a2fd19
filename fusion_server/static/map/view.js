// Which part of the floor is on the screen. World y points up; screen y points down.

import { clamp } from "../util.js";

const MAX_PX_PER_M = 1000;

export class View {
  width = 0;
  height = 0;
  x_m = 0;
  y_m = 0;
  /** CSS pixels to a metre, on both axes. */
  scale = 1;
  /** True until the user moves the map; till then it keeps the whole site in view. */
  fitted = true;
  #home = [
    [0, 0],
    [1, 1],
  ];
  /** The box that the centre keeps within: the site, and wherever tags have been around it. */
  #range = this.#home;
  #covered = 0;

  x = (x_m) => this.width / 2 + (x_m - this.x_m) * this.scale;
  y = (y_m) => this.#middle - (y_m - this.y_m) * this.scale;
  toWorld = (x, y) => [this.x_m + (x - this.width / 2) / this.scale, this.y_m - (y - this.#middle) / this.scale];

  get #middle() {
    return (this.height - this.#covered) / 2;
  }

  /** The whole site on the screen, with any anchors that stand outside its area. */
  get siteRectangle() {
    return this.rectangle({ min_m: this.#home[0], max_m: this.#home[1] });
  }

  contains(x, y, margin = 0) {
    return x > -margin && x < this.width + margin && y > -margin && y < this.height + margin;
  }

  /** Return [x, y, width, height] on the screen of a box on the floor. */
  rectangle({ min_m, max_m }) {
    return [this.x(min_m[0]), this.y(max_m[1]), (max_m[0] - min_m[0]) * this.scale, (max_m[1] - min_m[1]) * this.scale];
  }

  /** `covered` is how many pixels at the bottom lie under controls. */
  resize(width, height, covered) {
    Object.assign(this, { width, height });
    this.#covered = covered;
    if (this.fitted) this.fit();
  }

  setHome(points) {
    this.#range = this.#home = boundsOf(points);
    if (this.fitted) this.fit();
  }

  /** Let the view go as far as some points. */
  reach(points) {
    this.#range = boundsOf([...this.#range, ...points]);
  }

  /** Show the whole site, and some points around it. */
  fitWith(points) {
    this.reach(points);
    this.frame([...this.#home, ...points]);
  }

  fit() {
    this.frame(this.#home);
    this.fitted = true;
  }

  frame(points, leastSpan_m = 0) {
    const [low, high] = boundsOf(points);
    this.scale = this.#scaleFor(low, high, leastSpan_m);
    this.centre((low[0] + high[0]) / 2, (low[1] + high[1]) / 2);
  }

  /** The centre stays in its range, so that the map cannot be lost off the screen. */
  centre(x_m, y_m) {
    const [low, high] = this.#range;
    this.x_m = clamp(x_m, low[0], high[0]);
    this.y_m = clamp(y_m, low[1], high[1]);
    this.fitted = false;
  }

  pan(right, down) {
    this.centre(this.x_m - right / this.scale, this.y_m + down / this.scale);
  }

  /** Zoom about a point of the screen. */
  zoom(factor, x = this.width / 2, y = this.#middle) {
    const [x_m, y_m] = this.toWorld(x, y);
    this.scale = clamp(this.scale * factor, this.#scaleFor(...this.#range, 0) / 2, MAX_PX_PER_M);
    this.pan(x - this.x(x_m), y - this.y(y_m));
  }

  /** The shortest round length (1, 2 or 5 times a power of ten) that spans this many pixels. */
  roundLength_m(pixels) {
    const power = 10 ** Math.floor(Math.log10(pixels / this.scale));
    return [1, 2, 5, 10].find((digit) => digit * power * this.scale >= pixels - 1e-6) * power;
  }

  #scaleFor(low, high, leastSpan_m) {
    const margin = clamp(Math.min(this.width, this.height) * 0.07, 30, 60);
    const room = [this.width, this.height - this.#covered].map((pixels) => Math.max(pixels - 2 * margin, 20));
    return Math.min(...room.map((pixels, axis) => pixels / Math.max(high[axis] - low[axis], leastSpan_m)));
  }
}

/** Return the corners [low, high] of the box around some points. */
export function boundsOf(points) {
  return [Math.min, Math.max].map((pick) => [0, 1].map((axis) => pick(...points.map((point) => point[axis]))));
}
