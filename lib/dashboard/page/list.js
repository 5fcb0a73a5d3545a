import { read } from './api.js';
import { $, element, fromTemplate, number, setText, showError } from './dom.js';

const [FIRST_ROWS, MORE_ROWS] = [10, 100];
const REFRESH_MS = 3000;
/** After a scan, Redis is left alone for this many times as long as the scan took. */
const REST = 10;

/** One of `TABLES` on the page. */
export class List {
  /** When it should next be read. */
  dueAt = 0;
  #section = fromTemplate('list');
  #lines = new Map();
  #shown = FIRST_ROWS;
  #search = '';
  #loads = 0;

  constructor(table, onAction) {
    this.table = table;
    this.onAction = onAction;
    const section = Object.assign(this.#section, { id: table.name });
    setText($('h2', section), table.title);
    setText($('.scope', section), table.scope);
    const headings = table.columns.map(([textContent]) => element('th', { textContent }));
    if (table.action) headings.push(element('th', { className: 'action', ariaLabel: 'Action' }));
    $('thead tr', section).append(...headings);
    $('footer button', section).addEventListener('click', () => {
      this.#shown += MORE_ROWS;
      void this.load();
    });
    $('main').append(section);
  }

  search(text) {
    this.#search = text;
    this.#shown = FIRST_ROWS;
    return this.load(true);
  }

  /** Reads until it has enough rows or has seen everything. A refresh keeps the old rows meanwhile. */
  async load(afresh = this.#loads === 0) {
    const load = ++this.#loads;
    const startedAt = performance.now();
    const rows = new Map();
    let cursor;
    this.dueAt = Infinity;
    try {
      do {
        const query = { search: this.#search, ...(cursor && { cursor }) };
        const page = await read(this.table.name, query);
        if (load !== this.#loads) return;
        for (const row of page.items)
          rows.set(`${row.nameLabel}\n${row.window}\n${row.label}`, row);
        cursor = rows.size > this.#shown && rows.size >= MORE_ROWS ? undefined : page.cursor;
        if (afresh || !cursor) this.#show(rows, Boolean(page.cursor), Boolean(cursor));
      } while (cursor);
      showError(this.#section);
    } catch (error) {
      if (load !== this.#loads) return;
      return this.#failed(error);
    }
    const now = performance.now();
    this.dueAt = now + Math.max(REFRESH_MS, (now - startedAt) * REST);
  }

  #failed(error) {
    showError(this.#section, error);
    // "No lock is held" is not known any more.
    if (this.#lines.size === 0) setText($('.count', this.#section), '?');
    this.#setFooter('', false);
    this.dueAt = performance.now() + REFRESH_MS;
  }

  #show(rows, partial, scanning) {
    const section = this.#section;
    const sorted = [...rows].sort(([, a], [, b]) => this.table.order(a, b)).slice(0, this.#shown);
    const lines = new Map(sorted.map(([id, row]) => [id, this.#line(this.#lines.get(id), row)]));
    for (const [id, line] of this.#lines) if (!lines.has(id)) line.remove();
    this.#lines = lines;
    const body = $('tbody', section);
    for (const [i, line] of [...lines.values()].entries()) {
      if (body.children[i] !== line) body.insertBefore(line, body.children[i] ?? null);
    }
    $('table', section).hidden = lines.size === 0;
    setText($('.count', section), number(rows.size) + (partial ? '+' : ''));
    const more = !scanning && (partial || rows.size > lines.size);
    let status = '';
    if (scanning) status = 'Scanning Redis…';
    else if (partial) status = 'These come from a part of Redis. Search to find a particular one.';
    else if (rows.size === 0) status = this.#search ? 'Nothing matches.' : this.table.none;
    this.#setFooter(status, more);
  }

  #setFooter(status, more) {
    setText($('.status', this.#section), status);
    $('footer button', this.#section).hidden = !more;
    $('footer', this.#section).hidden = !status && !more;
  }

  #line(line = this.#newLine(), row) {
    for (const [i, [, textOf, classOf]] of this.table.columns.entries()) {
      setText(line.cells[i].firstChild, textOf(row));
      line.cells[i].className = classOf?.(row) ?? '';
    }
    if (this.table.action) $('button', line).onclick = () => this.onAction(this, row);
    return line;
  }

  #newLine() {
    const { columns, action } = this.table;
    const line = element('tr');
    for (const [heading] of columns) {
      const cell = line.insertCell();
      cell.dataset.heading = heading;
      cell.append(element('bdi'));
    }
    if (action) {
      const button = element('button', { type: 'button', textContent: action.verb });
      Object.assign(line.insertCell(), { className: 'action' }).append(button);
    }
    return line;
  }
}
