import test from 'ava';
import { filterTables } from '../../sandbox/manager/globs.ts';
import { expandCommas } from '../../src/tasktypes/property-rules.ts';

const TABLES = ['app', 'shop', 'b'].flatMap((keyspace) =>
  ['a', 'b', 'ab'].map((name) => ({ keyspace, name })),
);

for (const [glob, matches] of [
  ['app.{a,b}', 2],
  ['{app,shop}', 6],
  ['{app,shop}.{a,b{,c}}', 4],
  ['{app.a,shop}', 1],
  ['{app.a,sh*}', 4],
  ['app.{a,ab', 2],
  ['app.[a,b]', 2],
  ['app.a,b', 0],
]) {
  test(`${glob} chooses the same tables when it is spelt without commas`, (t) => {
    const chosen = filterTables(TABLES, [glob]);
    t.is(chosen.length, matches);
    t.deepEqual(filterTables(TABLES, expandCommas(glob).join(',').split(',')), chosen);
  });
}

test('a glob whose choices multiply past the limit is refused', (t) => {
  t.throws(() => expandCommas('{a,b}'.repeat(40)), { message: /too many choices/ });
});
