/* global Chart, embeddedFigures, extent, formatNumber, formatTime, formatWait, numberAxis, timeAxis, waitAxis */
"use strict";

/**
 * @typedef {{start: number, soFar: number, expected: number, low: number, high: number}} WindowEstimate
 * @typedef {object} EstimateFigures
 * @property {[WindowEstimate, WindowEstimate, ...WindowEstimate[]]} windows
 * @property {[age: number, complete: number][]} curve
 */

(() => {
  const { windows, curve } = /** @type {EstimateFigures} */ (embeddedFigures());
  const step = windows[1].start - windows[0].start;

  /** @param {number} room is how many ticks fit */
  function drawWindows(room) {
    const [first, last] = extent(windows.map((w) => w.start)), [low, high] = extent([0, ...windows.flatMap((w) => [w.soFar, w.low, w.high])]);
    const chart = new Chart("windows", 320, timeAxis(first, last + step, room, "window"), numberAxis(1.05 * low, 1.05 * high, 0));
    for (const w of windows) {
      const interval = w.low === w.high ? "" : ` (${formatNumber(w.low)} to ${formatNumber(w.high)})`;
      const tip = `${formatTime(w.start)}\nso far: ${formatNumber(w.soFar)}\nexpected: ${formatNumber(w.expected)}${interval}`;
      chart.bar("timely", [w.start, w.start + step], [0, w.soFar], tip);
      chart.bar("band late", [w.start, w.start + step], [w.low, w.high], tip);
    }
    chart.path("line late", windows.map((w) => [w.start + step / 2, w.expected]));
  }

  /** @param {number} room is how many ticks fit */
  function drawCurve(room) {
    const [, oldest] = extent(curve.map(([age]) => age)), [, most] = extent([1, ...curve.map(([, complete]) => complete)]);
    const shares = numberAxis(0, 100 * most, 1);
    shares.ticks = shares.ticks.map(([value, label]) => [value, `${label}%`]);
    const chart = new Chart("curve", 260, { ...waitAxis(oldest, 40 * step, room), title: "time since the window's start" }, shares);
    /** @type {[number, number][]} */
    const points = [[0, 0], ...curve.map(([age, complete]) => /** @type {[number, number]} */ ([age, 100 * complete]))];
    chart.path("area timely", [...points, [oldest, 0]]);
    chart.path("line timely", points);
    for (const [age, percent] of points.slice(1)) {
      chart.add("title", {}, `${formatWait(age)}: ${formatNumber(percent)}%`, chart.add("circle", { class: "timely", cx: chart.x(age), cy: chart.y(percent), r: 3 }));
    }
  }

  function draw() {
    const room = Math.min(10, Math.floor(innerWidth / 125));
    drawWindows(room);
    drawCurve(2 * room);
  }

  addEventListener("resize", draw);
  draw();
})();
