/**
 * The checks of the source's layout. Each returns its violations, so an empty list is a pass.
 *
 * `imports` maps a file's path from the project's root to the paths of the files, and the names of the packages,
 * that it imports. `rows` is the architecture page's table from top to bottom, each row a list of folders.
 */
import { posix } from 'node:path';
import { parseAst } from 'vitest/node';

/** The nodes that can name another module in their `source`. `TSImportType` is `import('x').T` in a type. */
const IMPORTING = /^(Import(Declaration|Expression)|Export(Named|All)Declaration|TSImportType)$/;

const isIn = (folder, path) => path.startsWith(`${folder}/`);
const edgesOf = (imports) => [...imports].flatMap(([file, targets]) => targets.map((to) => [file, to]));
const arrow = (files) => files.join(' -> ');

/** Reads the folders in the first cell of each row of a Markdown table. */
export function rowsOf(page) {
  return [...page.matchAll(/^\|([^|\n]*)\|/gm)]
    .map(([, cell]) => [...cell.matchAll(/`(src\/[^`]+?)\/?`/g)].map(([, folder]) => folder))
    .filter((row) => row.length > 0);
}

/** Lists what a file imports. It is parsed, so that an example in a comment or a string does not count. */
export function importsOf(file, text) {
  const specifiers = new Set();
  const visit = (node) => {
    if (node === null || typeof node !== 'object') return;
    if (IMPORTING.test(node.type) && node.source) {
      if (typeof node.source.value !== 'string') throw new Error(`${file} imports a computed name.`);
      specifiers.add(node.source.value);
    }
    Object.values(node).forEach(visit);
  };
  visit(parseAst(text, { lang: 'ts' }, file));
  return [...specifiers].map((name) =>
    name.startsWith('.') ? posix.join(posix.dirname(file), name).replace(/\.js$/, '.ts') : name,
  );
}

/** Finds the nearest listed folder that holds a file. The files in `src` itself rank above every row. */
function placeOf(file, rows) {
  if (posix.dirname(file) === 'src') return { folder: 'src', rank: -1 };
  for (let folder = posix.dirname(file); isIn('src', folder); folder = posix.dirname(folder)) {
    const rank = rows.findIndex((row) => row.includes(folder));
    if (rank >= 0) return { folder, rank };
  }
  return undefined;
}

/** Finds imports of a folder in a higher row, or of another folder in the same row. */
export function importsNotDown(imports, rows) {
  return edgesOf(imports)
    .filter((edge) => {
      const [from, to] = edge.map((file) => placeOf(file, rows));
      return from && to && from.folder !== to.folder && to.rank <= from.rank;
    })
    .map(arrow);
}

/** Finds folders that need a row: those that no row covers, and those beside a folder that has a row of its own. */
export function unlistedFolders(imports, rows) {
  const listed = rows.flat();
  const holdsListed = (folder) => listed.some((other) => isIn(folder, other));
  const unlisted = new Set();
  for (const file of imports.keys()) {
    let folder = posix.dirname(file);
    while (folder !== 'src' && !holdsListed(folder) && !holdsListed(posix.dirname(folder))) {
      folder = posix.dirname(folder);
    }
    if (folder !== 'src' && !listed.includes(folder)) unlisted.add(folder);
  }
  return [...unlisted];
}

/** Finds listed folders that hold no source, or that are listed a second time. */
export function needlessEntries(imports, rows) {
  const files = [...imports.keys()];
  return rows
    .flat()
    .filter((folder, at, all) => all.indexOf(folder) < at || !files.some((file) => isIn(folder, file)));
}

/** Finds chains of imports that lead back to their first file: at least one for each group of such files. */
export function circles(imports) {
  const found = [];
  const seen = new Set();
  const visit = (file, chain) => {
    if (chain.includes(file)) found.push(arrow([...chain.slice(chain.indexOf(file)), file]));
    if (seen.has(file)) return;
    seen.add(file);
    for (const target of imports.get(file) ?? []) visit(target, [...chain, file]);
  };
  for (const file of imports.keys()) visit(file, []);
  return found;
}

/** Finds what a folder imports from outside itself, packages and Node's modules included. */
export function importsLeaving(imports, folder) {
  return edgesOf(imports)
    .filter(([file, target]) => isIn(folder, file) && !isIn(folder, target))
    .map(arrow);
}
