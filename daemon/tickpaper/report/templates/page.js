
// Draws each chart from the JSON beside it, and lets a dated row zoom its section's charts.
{
  const drawn = new Map();

  function draw(source, holder) {
    const chart = JSON.parse(source.textContent);
    chart.series = chart.series.map((series) => ({ time: chart.time, ...series }));
    const section = holder.closest("section");
    if (section.dataset.span) Object.assign(chart, { group: section.id, span: JSON.parse(section.dataset.span) });
    if (drawn.has(holder)) drawn.get(holder).update(chart);
    else drawn.set(holder, timeChart(holder, chart));
  }

  function choose(figure, symbol) {
    for (const part of figure.querySelectorAll("[data-symbol]")) {
      part.hidden = part.dataset.symbol !== symbol;
      if (!part.hidden) draw(part.querySelector("script"), figure.querySelector(".chart"));
    }
    figure.querySelector("select").value = symbol;
  }

  for (const source of document.querySelectorAll(".chart + script")) draw(source, source.previousElementSibling);
  for (const select of document.querySelectorAll(".prices select")) {
    select.onchange = () => choose(select.closest("figure"), select.value);
    select.onchange();
  }
  for (const button of document.querySelectorAll("button[data-from]")) {
    button.onclick = () => {
      const [section, { symbol, from, to }] = [button.closest("section"), button.dataset];
      const figure = section.querySelector(symbol ? ".prices" : ".pnl");
      if (symbol) choose(figure, symbol);
      const margin = Math.max((to - from) / 2, 500);
      drawn.get(figure.querySelector(".chart")).zoom(from - margin, Number(to) + margin);
      figure.scrollIntoView({ block: "center" });
    };
  }
}
