// Draws lines and one marker on the axes that share_chart in parts.html makes.
function shareChart(svg) {
  const lines = svg.querySelector(".lines");
  const marker = svg.querySelector(".marker");
  const make = (tag) => document.createElementNS(svg.namespaceURI, tag);
  return {
    draw(series) {
      lines.replaceChildren(
        ...series.map(({ kind, points, title }) => {
          const line = make("polyline");
          line.setAttribute("class", kind);
          line.setAttribute("points", points.join(" "));
          line.appendChild(make("title")).textContent = title;
          return line;
        }),
      );
    },
    mark(point) {
      marker.setAttribute("visibility", point ? "visible" : "hidden");
      if (!point) return;
      const { x, y } = new DOMPoint(...point).matrixTransform(lines.transform.baseVal[0].matrix);
      marker.setAttribute("cx", x);
      marker.setAttribute("cy", y);
    },
  };
}
