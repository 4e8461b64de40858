import test from 'ava';
import { evaluateRepairDeadline } from '../../src/status/recoverability.ts';
import { compileSelection, findUnmatchedGlobs } from '../../src/tasktypes/glob-match.ts';
import { findRepairSuccesses, getRepairCoverage } from '../../src/tasktypes/repair-deadline.ts';
import { summarizeSchema } from '../../src/tasktypes/table-summary.ts';
import { DAY, HOUR } from '../../src/util/time.ts';

const BOTH = ['vnodes', 'tablets'];

for (const [properties, expected] of [
  [{}, BOTH],
  [{ keyspace: ['*', '!system_traces'], dc: ['*'], host: '', ignore_down_hosts: false }, BOTH],
  [{ keyspace: null, dc: [] }, BOTH],
  [{ keyspace_replication: 'vnodes' }, ['vnodes']],
  [{ keyspace: ['app'] }, []],
  [{ keyspace: ['*', '!app.events'] }, []],
  [{ keyspace: ['*', ' !app'] }, []],
  [{ keyspace: ['*', '!!app'] }, []],
  [{ dc: ['*', ' !dc2'] }, []],
  [{ dc: ['dc1'] }, []],
  [{ host: '192.0.2.1' }, []],
  [{ ignore_down_hosts: true }, []],
]) {
  test(`a repair with ${JSON.stringify(properties)} covers [${expected}]`, (t) => {
    t.deepEqual(getRepairCoverage({ type: 'repair', properties }), expected);
  });
}

const history = ['DONE', 'ERROR', 'WAITING', 'DONE', 'ERROR']
  .map((status, index) => ({
    status,
    startTime: (10 * index + 10) * HOUR,
    endTime: (10 * index + 11) * HOUR,
  }))
  .reverse();
const getSuccessRanges = (task) =>
  findRepairSuccesses(task, history).map(
    ({ began, ended, unfinished }) => `${(unfinished[0]?.began ?? began) / HOUR}-${ended / HOUR}`,
  );

test('a success may have resumed every run since the success before', (t) => {
  t.deepEqual(getSuccessRanges({ type: 'repair' }), ['20-41', '10-11']);
  t.deepEqual(getSuccessRanges({ type: 'repair', properties: { continue: false } }), ['40-41', '10-11']);
  t.deepEqual(getSuccessRanges({ type: 'tablet_repair' }), ['40-41', '10-11']);
});

test('repairs of vnodes and of tablets are complete together, as of the older', (t) => {
  const [whole, vnodes, tablets] = [BOTH, ['vnodes'], ['tablets']].map((kinds, began) => ({
    began,
    ended: began,
    scope: { kinds, keyspaceGlobs: [] },
  }));
  const getLastStart = (completed, grace) =>
    evaluateRepairDeadline({ repairs: { completed }, schema: { grace }, now: DAY }, { createdAt: 0 }).last
      ?.began;
  t.is(getLastStart([tablets]), undefined);
  t.is(getLastStart([whole, tablets]), whole.began);
  t.is(getLastStart([whole, vnodes, tablets]), vnodes.began);
  const keyspace = {
    keyspace: 'app',
    type: 'keyspace',
    name: 'app',
    cql: "CREATE KEYSPACE app WITH tablets = {'enabled': true};",
  };
  t.is(getLastStart([tablets], summarizeSchema([keyspace, buildTable('a', '')], [])), tablets.began);
});

test('globs select names as in Manager, and an inclusion that matches none is named', (t) => {
  const names = ['app.a1', 'app.b2', 'Billing.c', 'system_events.log'];
  for (const [globs, expected] of [
    [['app', ' !*.[a-a]?'], ['app.b2']],
    [['{app,Billing}.[!a]*'], ['app.b2', 'Billing.c']],
    [['*', '!system_*', '!app.*'], ['Billing.c']],
    [['billing', '"Billing"', 'app '], []],
  ])
    t.deepEqual(names.filter(compileSelection(globs, 'keyspace')), expected, globs.join());
  t.deepEqual(findUnmatchedGlobs(['app', 'billing', 'system_auth', '!gone'], 'keyspace', names), ['billing']);
});

const buildTable = (name, options) => ({
  keyspace: 'app',
  type: 'table',
  name,
  cql: `CREATE TABLE app.${name} (id int PRIMARY KEY) WITH ${options};`,
});

test('the grace is the smallest among tables that have a deadline', (t) => {
  const none = [
    buildTable(
      'a',
      "gc_grace_seconds = 60 AND tombstone_gc = {'propagation_delay_in_seconds': '1', 'mode': 'repair'}",
    ),
    buildTable('b', 'gc_grace_seconds = 0'),
  ];
  t.like(summarizeSchema(none, []), { period: Infinity, table: undefined });
  const commented = buildTable(
    'c',
    "comment = 'it''s not gc_grace_seconds = 1' AND gc_grace_seconds = 86400",
  );
  t.like(summarizeSchema([...none, buildTable('d', 'gc_grace_seconds = 90000'), commented], []), {
    period: DAY,
    table: 'app.c',
  });
});
