import type { Member, Members } from '../shares.js';
import { fill, find, Rows, setText, tint } from './dom.js';
import type { Figures } from './figures.js';
import { count, percent, shortKey } from './format.js';

interface Line {
  member: Member;
  /** Its class, and the keys from its outermost group down to itself. */
  path: string[];
  classIndex: number;
}

const opened = new Set<string>();
let latest: Figures;

const idOf = ({ member, path }: Line): string => JSON.stringify([...path, member.members !== undefined]);

function verdictOn({ members, noisy, hurt, short }: Member): string {
  const told = (n: number, word: string): string | false => n > 0 && (members ? `${count(n)} ${word}` : word);
  return [told(noisy, 'noisy'), told(hurt, 'hurt'), short && 'short queue'].filter(Boolean).join(', ');
}

function sizeOf({ members, clients }: Member, isOpen: boolean): string {
  if (members === undefined) return '';
  const unlisted = isOpen ? members.count - members.first.length : 0;
  const size = `${count(clients)} ${clients === 1 ? 'client' : 'clients'}`;
  return unlisted > 0 ? `${size}; ${count(unlisted)} more members are not listed` : size;
}

const rows = new Rows<Line>('#groups', (row, id) => {
  const toggle = find<HTMLButtonElement>('button', row);
  toggle.onclick = () => {
    if (!opened.delete(id)) opened.add(id);
    showGroups(latest);
  };
  return ({ member, path, classIndex }) => {
    tint(row, classIndex);
    row.style.setProperty('--depth', `${path.length - 2}`);
    toggle.disabled = member.members === undefined;
    toggle.ariaExpanded = toggle.disabled ? null : `${opened.has(id)}`;
    fill(row, {
      key: shortKey(member.key),
      size: sizeOf(member, opened.has(id)),
      judged: verdictOn(member),
      class: member.class,
      asks: percent(member.asks),
      due: percent(member.due),
      gets: percent(member.gets),
    });
    find('.judged', row).className = `judged ${member.hurt > 0 ? 'bad' : 'warn'}`;
  };
});

export function showGroups(figures: Figures): void {
  latest = figures;
  const { groups } = figures.now.shares;
  const linesOf = ({ first }: Members, above?: string[]): Line[] =>
    first.flatMap((member) => {
      const path = [...(above ?? [member.class]), member.key];
      const line = {
        member,
        path,
        classIndex: figures.classes.findIndex(({ name }) => name === member.class),
      };
      return [line, ...(member.members && opened.has(idOf(line)) ? linesOf(member.members, path) : [])];
    });
  rows.show(linesOf(groups), idOf);
  find('#grouped').hidden = groups.count === 0;
  find('#more-groups').hidden = groups.count === groups.first.length;
  setText(find('#more-groups'), `${count(groups.count - groups.first.length)} more groups are not listed.`);
}
