// Starts the page. Every control changes the address, and the page is then drawn from the address.

import { Chart } from "./chart.js";
import { openTable } from "./columns.js";
import { downloadCsv } from "./csv.js";
import { byId, returnTo } from "./dom.js";
import { Filters } from "./filters.js";
import { Items } from "./items.js";
import { runQuery } from "./query.js";
import { RowsTable } from "./table.js";
import { Toolbar } from "./toolbar.js";
import { readView, writeAddress } from "./view.js";

function start() {
  const table = openTable(JSON.parse(byId("data").textContent));
  const items = new Items(table.items);
  byId("explorer").hidden = false;
  byId("static").hidden = true;
  document.body.classList.add("scripted");
  const app = { table, items, update, rows: () => result.rows };
  const [filters, toolbar, chart, rowsTable] = [Filters, Toolbar, Chart, RowsTable].map(
    (Part) => new Part(app),
  );
  let result;

  function show({ isTyping = false, keepsRows = false } = {}) {
    const view = readView(table, items);
    result = runQuery(table, items, view);
    filters.show(view, isTyping);
    toolbar.show(view, result);
    rowsTable.show(view, result, keepsRows);
    chart.show(view, result);
  }

  function update(change, options = {}) {
    writeAddress(change, options.replace);
    show(options);
    if (!options.isTyping && !options.keepsRows) returnTo(byId("results"));
  }

  function showAddress() {
    show();
    if (location.hash) byId("results").scrollIntoView();
  }

  function drawFor(printing) {
    rowsTable.draw(printing);
    chart.draw(printing);
  }

  byId("decimal").value = (1.5).toLocaleString().includes(",") ? "," : ".";
  byId("download").addEventListener("click", () =>
    downloadCsv(table, items, result.rows, byId("decimal").value),
  );
  addEventListener("hashchange", showAddress);
  addEventListener("beforeprint", () => drawFor(true));
  addEventListener("afterprint", () => drawFor(false));
  showAddress();
}

start();
