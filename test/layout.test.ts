import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { describe, expect, it } from 'vitest';
import { ROOT } from './support/cli.js';
import {
  circles,
  importsLeaving,
  importsNotDown,
  importsOf,
  needlessEntries,
  rowsOf,
  unlistedFolders,
} from './support/layout.js';

describe('the source', () => {
  const read = (file) => readFileSync(join(ROOT, file), 'utf8');
  const rows = rowsOf(read('docs/internals/architecture.md'));
  const imports = new Map(
    readdirSync(join(ROOT, 'src'), { recursive: true })
      .filter((file) => file.endsWith('.ts'))
      .map((file) => `src/${file.replaceAll(sep, '/')}`)
      .sort()
      .map((file) => [file, importsOf(file, read(file))]),
  );

  it('is read whole: each import of ours leads to a file that was read', () => {
    const ours = [...imports.values()].flat().filter((target) => target.startsWith('src/'));
    expect(ours).toContain('src/policy/schema.ts');
    expect(ours.filter((target) => !imports.has(target))).toEqual([]);
  });

  it('has the folders that the architecture page lists', () => {
    expect(unlistedFolders(imports, rows)).toEqual([]);
    expect(needlessEntries(imports, rows)).toEqual([]);
  });

  it('imports only down that list', () => {
    expect(importsNotDown(imports, rows)).toEqual([]);
  });

  it('has no files that import each other in a circle', () => {
    expect(circles(imports)).toEqual([]);
  });

  it('imports nothing into src/util from outside it', () => {
    expect(importsLeaving(imports, 'src/util')).toEqual([]);
  });
});

describe('the checks', () => {
  const rows = [['src/cli'], ['src/admin', 'src/config'], ['src/core/api'], ['src/core/tree'], ['src/util']];
  const graph = (files) => new Map(Object.entries(files));
  const filesOnly = (...files) => new Map(files.map((file) => [file, []]));

  it('read the folders in the first cell of each row', () => {
    const page = [
      'Start at `src/index.ts`.',
      '| Folder | Holds |',
      '|---|---|',
      '| `src/admin`, `src/p-queue` | not `src/cli` |',
      '| `src/core/api` | the API |',
      '| `ledger.ts` | a row of another table |',
    ].join('\n');
    expect(rowsOf(page)).toEqual([['src/admin', 'src/p-queue'], ['src/core/api']]);
  });

  it.each([
    "import { b } from '../b.js';",
    'import {\n  b,\n} from "../b.js";',
    "import type { B } from '../b.js';",
    "import '../b.js';",
    "export { b } from '../b.js';",
    "export type { B } from '../b.js';",
    "export * from '../b.js';",
    "const load = async () => (await import(\n'../b.js'\n)).b;",
    "type B = import('../b.js').B;",
  ])('see the import in %j', (text) => {
    expect(importsOf('src/cli/a.ts', text)).toEqual(['src/b.ts']);
  });

  it('see packages, but not comments or strings', () => {
    const text = `import 'zod'; export const help = "import './b.js'"; // import './c.js'`;
    expect(importsOf('src/a.ts', text)).toEqual(['zod']);
  });

  it('refuse an import that they cannot follow', () => {
    expect(() => importsOf('src/a.ts', 'import(name);')).toThrow('src/a.ts imports a computed name');
  });

  it.each([
    ['down', 'src/cli/a.ts', 'src/core/tree/b.ts'],
    ['down between subfolders', 'src/core/api/a.ts', 'src/core/tree/b.ts'],
    ['within a folder that shares its row', 'src/admin/page/a.ts', 'src/admin/b.ts'],
    ['by the entry point', 'src/index.ts', 'src/cli/b.ts'],
    ['of a package', 'src/core/tree/a.ts', 'zod'],
  ])('allow an import %s', (_, file, target) => {
    expect(importsNotDown(graph({ [file]: [target] }), rows)).toEqual([]);
  });

  it.each([
    ['up', 'src/admin/a.ts', 'src/cli/b.ts'],
    ['up between subfolders', 'src/core/tree/a.ts', 'src/core/api/b.ts'],
    ['up from deep in a folder', 'src/core/tree/deep/a.ts', 'src/cli/deep/b.ts'],
    ['forward along a row', 'src/admin/a.ts', 'src/config/b.ts'],
    ['back along a row', 'src/config/a.ts', 'src/admin/b.ts'],
    ['of the entry point', 'src/cli/a.ts', 'src/index.ts'],
  ])('find an import %s', (_, file, target) => {
    expect(importsNotDown(graph({ [file]: [target] }), rows)).toEqual([`${file} -> ${target}`]);
  });

  it.each([
    ['src/index.ts', []],
    ['src/cli/tune/a.ts', []],
    ['src/core/tree/deep/a.ts', []],
    ['src/client/deep/a.ts', ['src/client']],
    ['src/core/engine/a.ts', ['src/core/engine']],
    ['src/core/a.ts', ['src/core']],
  ])('say that %s needs rows for %j', (file, folders) => {
    expect(unlistedFolders(filesOnly(file), rows)).toEqual(folders);
  });

  it('find a folder that is listed twice, or is gone', () => {
    const listed = [['src/cli'], ['src/client'], ['src/client']];
    expect(needlessEntries(filesOnly('src/client/a.ts'), listed)).toEqual(['src/cli', 'src/client']);
  });

  it.each([
    [{ a: ['b', 'c'], b: ['d'], c: ['d'], d: ['zod'] }, []],
    [{ a: ['a'] }, ['a -> a']],
    [{ a: ['b'], b: ['c'], c: ['d'], d: ['b'] }, ['b -> c -> d -> b']],
    [{ a: ['b'], b: ['a'], c: ['a', 'd'], d: ['c'] }, ['a -> b -> a', 'c -> d -> c']],
  ])('find in %j the circles %j', (files, found) => {
    expect(circles(graph(files))).toEqual(found);
  });

  it('find the imports that leave a folder', () => {
    const imports = graph({
      'src/util/a.ts': ['src/util/b.ts', 'src/utility/c.ts', 'zod'],
      'src/cli/d.ts': ['zod'],
    });
    expect(importsLeaving(imports, 'src/util')).toEqual([
      'src/util/a.ts -> src/utility/c.ts',
      'src/util/a.ts -> zod',
    ]);
  });
});
