// timeChart(holder, chart) draws curves over UTC time, and returns { update(chart), zoom(fromMs, toMs), destroy() }.
//
// chart.series   [{ label, colour, time, values, shape, width }]. `time` is in rising milliseconds, and is each
//                series' own. A null value breaks the curve. `colour` names a CSS variable, such as "accent".
//                `shape` is "line" (the default), "step", "area", or a marker: "up", "down" or "dot".
// chart.marks    Times at which to draw a dashed upright line.
// chart.level    A value at which to draw a level line that is always in view, such as 0.
// chart.span     [fromMs, toMs], if the axis should not simply fit the series.
// chart.digits   Significant digits for values. Without it they have two decimals.
// chart.group    Charts of one group share their cursor and zoom.
// chart.label, chart.height, chart.controls (false hides the time and the buttons)
//
// The page defines --muted, --rule and --accent. Charts are drawn for paper before the print styles apply,
// so its dark colours belong under :root:not(.printing). Text only ever enters it as text nodes.

globalThis.timeChart = (() => {
  const PAPER_WIDTH = 700; // of A4's printable part, in CSS pixels
  const FONT = "11px system-ui, sans-serif";
  const DAY = 86_400_000;
  const SYMBOLS = { line: "━", step: "━", area: "■", up: "▲", down: "▼", dot: "●" };
  // For each least spacing of ticks: the label, and what is added under it when the year or the day changes.
  const TICKS = [
    [365 * DAY, "{YYYY}", null, null],
    [28 * DAY, "{MMM}", "\n{YYYY}", null],
    [DAY, "{D} {MMM}", "\n{YYYY}", null],
    [60_000, "{HH}:{mm}", "\n{D} {MMM}", "\n{D} {MMM}"],
    [1000, "{HH}:{mm}:{ss}", "\n{D} {MMM}", "\n{D} {MMM}"],
    [1, "{mm}:{ss}.{fff}", null, null],
  ].map(([spacing, label, year, day]) => [spacing, label, year, null, day, null, null, null, 1]);

  const shown = new Set();
  const isMarker = (series) => ["up", "down", "dot"].includes(series.shape);
  const stamp = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");
  const plain = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 10 }).format;

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className) made.className = className;
    made.append(...children);
    return made;
  }

  // The index of the last of the rising `times` that is not after `time`, or -1.
  function lastBy(times, time) {
    let [low, high] = [0, times.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (times[middle] <= time) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  }

  function markerPaths(shape) {
    return (plot, index, first, last) => {
      const [fill, size] = [new Path2D(), 4.5 * uPlot.pxRatio];
      for (let row = first; row <= last; row++) {
        const [time, value] = [plot.data[0][row], plot.data[index][row]];
        if (value == null || time < plot.scales.x.min || time > plot.scales.x.max) continue;
        const [x, y] = [plot.valToPos(time, "x", true), plot.valToPos(value, "y", true)];
        const tip = shape === "up" ? -size : size;
        fill.moveTo(x, y + tip);
        if (shape === "dot") fill.arc(x, y, 0.6 * size, Math.PI / 2, 2.5 * Math.PI);
        else [-size, size].forEach((corner) => fill.lineTo(x + corner, y - tip));
        fill.closePath();
      }
      return { fill, stroke: null, clip: null };
    };
  }

  class TimeChart {
    constructor(holder, chart) {
      this.holder = holder;
      this.area = element("div", "plot-area");
      this.area.setAttribute("role", "img");
      this.readout = element("div", "readout");
      this.clock = element("time");
      this.buttons = [
        ["‹", "Earlier", () => this.move(-0.5, 1)],
        ["›", "Later", () => this.move(0.5, 1)],
        ["+", "Zoom in, or drag across the chart", () => this.move(0, 0.5)],
        ["−", "Zoom out", () => this.move(0, 2)],
        ["all", "Show all, or double-click the chart", () => this.zoom()],
      ].map(([text, title, onclick]) => Object.assign(element("button", "", text), { title, onclick, type: "button" }));
      holder.classList.add("time-chart");
      holder.replaceChildren(this.readout, this.area);
      if (chart.controls !== false) holder.append(element("div", "controls", this.clock, ...this.buttons));
      this.view = null; // [from, to] while zoomed
      this.resizing = new ResizeObserver(() => this.fit());
      this.resizing.observe(this.area);
      shown.add(this);
      this.update(chart);
    }

    // The zoom survives, so a page may call this as often as it has news.
    update(chart) {
      const looks = JSON.stringify(chart.series.map(({ colour, shape, width }) => [colour, shape, width]));
      const data = uPlot.join(chart.series.map(({ time, values }) => [time, values]));
      const [from, to] = chart.span ?? [data[0][0] ?? 0, data[0].at(-1) ?? 0];
      this.chart = chart;
      this.whole = from < to ? [from, to] : [from - 1000, to + 1000];
      this.area.setAttribute("aria-label", chart.label ?? "Chart");
      if (looks === this.looks) this.plot.setData(data);
      else {
        this.plot?.destroy();
        this.plot = new uPlot(this.options(), data, this.area);
        this.listen();
      }
      this.looks = looks;
      this.show(this.view);
    }

    destroy() {
      shown.delete(this);
      this.resizing.disconnect();
      this.plot.destroy();
      this.holder.replaceChildren();
    }

    zoom(from = -Infinity, to = Infinity) {
      const [first, last] = this.whole;
      const length = Math.max(to - from, 1000);
      const start = Math.max(first, Math.min(from, last - length));
      const view = length < last - first ? [start, start + length] : null;
      for (const other of shown) {
        if (other === this || (this.chart.group && other.chart.group === this.chart.group)) other.show(view);
      }
    }

    move(shift, stretch) {
      const [from, to] = this.view ?? this.whole;
      const [middle, half] = [(from + to) / 2 + shift * (to - from), (stretch * (to - from)) / 2];
      this.zoom(middle - half, middle + half);
    }

    show(view) {
      this.view = view;
      const [min, max] = view ?? this.whole;
      this.plot.setScale("x", { min, max });
      this.buttons.forEach((button) => (button.disabled = !view && button.textContent !== "+"));
      this.read();
    }

    fit(width = this.area.clientWidth) {
      if (width) this.plot.batch(() => this.plot.setSize({ width, height: this.plot.height }));
    }

    colour(name) {
      return getComputedStyle(this.holder).getPropertyValue(`--${name}`).trim();
    }

    options() {
      const axis = { font: FONT, stroke: () => this.colour("muted"), ticks: { show: false }, gap: 4 };
      const grid = { stroke: () => this.colour("rule"), width: 1 };
      const range = (_, low, high) => {
        const values = [low, high, this.chart.level].filter((value) => value != null);
        const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
        const margin = 0.06 * (most - least) || 1e-3 * Math.abs(most) || 1;
        return [least - margin, most + margin];
      };
      const roomFor = (_, labels) => Math.max(56, 10 + 6.6 * Math.max(...(labels ?? [""]).map((text) => text.length)));
      return {
        width: this.area.clientWidth || PAPER_WIDTH,
        height: this.chart.height ?? 220,
        ms: 1,
        tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
        padding: [8, 22, 0, 0],
        legend: { show: false },
        cursor: {
          y: false,
          points: { show: false },
          drag: { setScale: false, dist: 4 },
          bind: { dblclick: () => () => this.zoom() },
          sync: { key: this.chart.group, filters: { pub: (type) => ["mousemove", "mouseleave"].includes(type) } },
        },
        scales: { x: { range: () => this.view ?? this.whole }, y: { range } },
        axes: [
          { ...axis, grid, values: TICKS, space: 58, size: 36 },
          { ...axis, grid, values: (_, ticks) => ticks.map(plain), space: 26, size: roomFor },
        ],
        series: [{}, ...this.chart.series.map((series) => this.look(series))],
        hooks: {
          drawAxes: [(plot) => this.drawGuides(plot)],
          setCursor: [() => this.read()],
          setSelect: [(plot) => this.zoomToSelection(plot)],
        },
      };
    }

    look(series) {
      const paint = () => this.colour(series.colour);
      const look = { stroke: paint, width: series.width ?? 1.5, points: { show: false } };
      if (isMarker(series)) return { ...look, fill: paint, paths: markerPaths(series.shape) };
      if (series.shape === "step") return { ...look, paths: uPlot.paths.stepped({ align: 1 }) };
      if (series.shape === "area") return { ...look, width: 1, fill: () => `color-mix(in srgb, ${paint()} 35%, transparent)` };
      return look;
    }

    listen() {
      const follow = (event) => {
        const box = this.plot.over.getBoundingClientRect();
        this.plot.setCursor({ left: Math.max(0, Math.min(event.touches[0].clientX - box.left, box.width)), top: 0 });
      };
      for (const type of ["touchstart", "touchmove"]) this.plot.over.addEventListener(type, follow, { passive: true });
    }

    zoomToSelection(plot) {
      const { left, width } = plot.select;
      plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      if (width) this.zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    }

    drawGuides({ ctx, bbox, valToPos }) {
      const line = (dashes, ...[x0, y0, x1, y1]) => {
        ctx.setLineDash(dashes);
        ctx.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
      };
      ctx.save();
      Object.assign(ctx, { strokeStyle: this.colour("muted"), lineWidth: uPlot.pxRatio });
      if (this.chart.level != null) {
        const y = valToPos(this.chart.level, "y", true);
        line([], bbox.left, y, bbox.left + bbox.width, y);
      }
      for (const x of (this.chart.marks ?? []).map((time) => valToPos(time, "x", true))) {
        if (x >= bbox.left && x <= bbox.left + bbox.width) line([4, 4], x, bbox.top, x, bbox.top + bbox.height);
      }
      ctx.restore();
    }

    // The legend, with each series' value under the cursor, or else at the right edge.
    read() {
      const { plot, chart } = this;
      const [from, to] = this.view ?? this.whole;
      const hovering = plot.cursor.left >= 0;
      const pixel = (to - from) / (plot.over.clientWidth || 1);
      let time = hovering ? from + plot.cursor.left * pixel : to;
      const nearest = plot.data[0][plot.cursor.idx];
      if (hovering && Math.abs(nearest - time) < 6 * pixel) time = nearest;
      const digits = chart.digits ? { maximumSignificantDigits: chart.digits } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
      const entries = chart.series.map((series) => {
        const row = lastBy(series.time, isMarker(series) ? time + 4 * pixel : time);
        const missed = isMarker(series) && !(hovering && series.time[row] > time - 4 * pixel);
        const value = missed ? null : series.values[row];
        const symbol = element("i", "", SYMBOLS[series.shape ?? "line"]);
        symbol.style.color = `var(--${series.colour})`;
        return element("span", "", symbol, series.label, element("b", "", value?.toLocaleString("en-US", digits) ?? ""));
      });
      this.readout.replaceChildren(...entries);
      this.clock.textContent = `${hovering ? "at" : "to"} ${stamp(time)}`;
    }
  }

  const refit = (width) => shown.forEach((chart) => chart.fit(width?.(chart)));
  const onPaper = ({ holder }) => PAPER_WIDTH * Number(getComputedStyle(holder).getPropertyValue("--paper-share") || 1);
  for (const [event, printing] of [["beforeprint", true], ["afterprint", false]]) {
    addEventListener(event, () => {
      document.documentElement.classList.toggle("printing", printing);
      refit(printing ? onPaper : undefined);
    });
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => refit(({ plot }) => plot.width));

  return (holder, chart) => new TimeChart(holder, chart);
})();
