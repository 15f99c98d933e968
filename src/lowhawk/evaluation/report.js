(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("sweep-data").textContent);
  const chart = shareChart(byId("curve"));
  const chosen = () => data.classes[byId("class").selectedIndex];
  const ratio = (part, whole) => (whole ? (part / whole).toFixed(4) : "-");

  function showCounts() {
    const threshold = byId("threshold").valueAsNumber;
    const stop = Math.round(((threshold - data.low) / (data.high - data.low)) * data.steps);
    const { truths, counts } = chosen();
    // Only the last of each run of stops with the same counts is stored.
    const [, tp, fp] = counts.find(([last]) => last >= stop);
    const values = {
      "threshold-value": threshold.toFixed(3),
      precision: ratio(tp, tp + fp),
      recall: ratio(tp, truths),
      f1: ratio(2 * tp, tp + fp + truths),
      tp: tp.toLocaleString("en"),
      fp: fp.toLocaleString("en"),
      fn: (truths - tp).toLocaleString("en"),
      alarms: (fp / data.pictures).toFixed(3),
    };
    for (const [id, text] of Object.entries(values)) byId(id).textContent = text;
    chart.mark(tp + fp ? [tp / truths, tp / (tp + fp)] : null);
  }

  function showClass() {
    const own = chosen();
    const others = data.classes.filter((entry) => entry !== own);
    chart.draw([
      ...others.map((entry) => ({ kind: "faint", points: entry.smoothed, title: entry.name })),
      { kind: "raw", points: own.raw, title: own.name },
      { kind: "smoothed", points: own.smoothed, title: own.name },
    ]);
    showCounts();
  }

  byId("class").addEventListener("change", showClass);
  byId("threshold").addEventListener("input", showCounts);
  showClass();
})();
