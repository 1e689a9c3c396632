import { screenWidth, wrapLine } from "./wrap.ts";

const GAP = "  ";
/** A last column is wrapped where it stands only if it has this much room. */
const LEAST_ROOM = 30;

/** Lines up rows of cells, which may be coloured. */
export function columns(rows: string[][], indent = "  "): string {
  return tableRows(rows, indent, screenWidth()).join("\n");
}

/** The text of each row. Columns that do not fit `width` go below the others, in every row alike. */
export function tableRows(rows: string[][], indent: string, width: number): string[] {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [index, cell] of row.entries()) widths[index] = Math.max(widths[index] ?? 0, Bun.stringWidth(cell));
  }
  const pad = (cell: string, index: number): string => cell + " ".repeat((widths[index] ?? 0) - Bun.stringWidth(cell));
  const aligned = (cells: string[]): string => (indent + cells.map(pad).join(GAP)).trimEnd();
  const startOf = (column: number): number =>
    widths.slice(0, column).reduce((sum, each) => sum + each + GAP.length, indent.length);
  const tooWide = widths.findIndex((each, column) => startOf(column) + each > width);
  if (tooWide < 0) return rows.map(aligned);
  if (tooWide > 0 && tooWide === widths.length - 1 && width - startOf(tooWide) >= LEAST_ROOM) {
    return rows.map((row) => wrapLine(aligned(row), width, " ".repeat(startOf(tooWide))));
  }
  const [kept, below] = [Math.max(1, tooWide), indent + GAP];
  return rows.map((row) => {
    const rest = row.slice(kept).filter((cell) => Bun.stringWidth(cell) > 0);
    const lines = [aligned(row.slice(0, kept)), ...(rest.length > 0 ? [below + rest.join(GAP)] : [])];
    return lines.map((line) => wrapLine(line, width, below)).join("\n");
  });
}
