import { styleText } from 'node:util';
import { printable } from '../../policy/problems.js';
import type { Cell, Column, Style } from '../../sim/report/tables.js';

export {
  type Cell,
  type Column,
  formatCount,
  formatMs,
  formatPercent,
  type Style,
} from '../../sim/report/tables.js';

export type Paint = (style: Style | undefined, text: string) => string;

const GAP = '  ';
const GROUP_GAP = '   ';

const WIDE =
  /^[\p{Emoji_Presentation}\p{sc=Han}\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6]|\ufe0f/u;
const graphemes = new Intl.Segmenter();

/** The columns that text takes in a terminal: two for an emoji or an East Asian character, and none for an accent. */
function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  return [...graphemes.segment(text)].reduce((width, { segment }) => width + (WIDE.test(segment) ? 2 : 1), 0);
}

/** Styles text for a terminal that shows colour (NO_COLOR is obeyed), and leaves it plain for anything else. */
export function painter(stream: NodeJS.WriteStream): Paint {
  const colour = stream.isTTY && stream.hasColors();
  return (style, text) => (colour && style && text ? styleText(style, text) : text);
}

/** Lays out rows under their titles. A cell's text is escaped, so it may come from users. */
export function formatTable(columns: readonly Column[], rows: readonly Cell[][], paint: Paint): string {
  const body = [columns.map(({ title }): Cell => ({ text: title, style: 'dim' })), ...rows].map((row) =>
    row.map((cell) =>
      typeof cell === 'string' ? { text: printable(cell) } : { ...cell, text: printable(cell.text) },
    ),
  );

  const groups: { title: string; columns: { index: number; left: boolean; width: number }[] }[] = [];
  for (const [index, { group = '', align }] of columns.entries()) {
    const title = printable(group);
    if (groups.at(-1)?.title !== title) groups.push({ title, columns: [] });
    const width = body.reduce((widest, row) => Math.max(widest, widthOf(row[index]?.text ?? '')), 0);
    groups.at(-1)?.columns.push({ index, left: align === 'left', width });
  }

  const blocks = groups.map(({ title, columns }) => {
    const natural = columns.reduce((sum, { width }) => sum + width + GAP.length, -GAP.length);
    const width = Math.max(natural, widthOf(title));
    const lines = body.map((row) => {
      const cells = columns.map(({ index, left, width }) => {
        const { text = '', style } = row[index] ?? {};
        const padding = ' '.repeat(width - widthOf(text));
        return left ? paint(style, text) + padding : padding + paint(style, text);
      });
      return ' '.repeat(width - natural) + cells.join(GAP);
    });
    lines.splice(1, 0, paint('dim', '─'.repeat(width)));
    if (groups.some((group) => group.title))
      lines.unshift(paint('bold', title) + ' '.repeat(width - widthOf(title)));
    return lines;
  });

  const lineAt = (line: number): string => blocks.map((block) => block[line]).join(GROUP_GAP);
  return (blocks[0] ?? []).map((_, line) => lineAt(line).trimEnd()).join('\n');
}
