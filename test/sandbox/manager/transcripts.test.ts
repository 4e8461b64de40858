import { readFileSync } from 'node:fs';
import test from 'ava';
import { FakeClock } from '../../../sandbox/fake-clock.ts';
import { buildSnapshotContents } from '../../../sandbox/manager/snapshots.ts';
import { ManagerSimulator } from '../../../sandbox/manager/simulator.ts';

const scenarios = JSON.parse(
  readFileSync(new URL('../../fixtures/transcripts.json', import.meta.url), 'utf8'),
);

const PLACEHOLDER = /\{\{(\w+)\}\}/g;
const UUID = '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}';
const ANY = { time: '2\\d{3}-\\d\\d-\\d\\dT[\\d:.]+(?:Z|[+-]\\d\\d:\\d\\d)', trace: '.+' };

/** The recording client put a space after each colon and comma, and some errors quote its text. */
const stringifyWithSpaces = (value) =>
  JSON.stringify(value, null, 1)?.replace(/,\n */g, ', ').replace(/\n */g, '');

/** `actual` with placeholders wherever it fits `expected`. The first use of an ID's placeholder binds it. */
function maskPlaceholders(expected, actual, ids) {
  if (typeof expected === 'string' && typeof actual === 'string') {
    const segments = expected.split(PLACEHOLDER);
    const names = segments.filter((_, i) => i % 2);
    const pattern = segments.map((part, i) =>
      i % 2 ? `(${ANY[part] ?? ids.get(part) ?? UUID})` : part.replace(/[.*+?^${}()|[\]\\]/g, '\\$&'),
    );
    const match = new RegExp(`^${pattern.join('')}$`).exec(actual);
    if (!match) return actual;
    names.forEach((name, i) => name in ANY || ids.set(name, match[i + 1]));
    return expected;
  }
  if (Array.isArray(actual)) return actual.map((item, i) => maskPlaceholders(expected?.[i], item, ids));
  if (!actual || typeof actual !== 'object') return actual;
  return Object.fromEntries(
    Object.entries(actual).map(([key, item]) => [key, maskPlaceholders(expected?.[key], item, ids)]),
  );
}

/** Brings a task's run to `status`, starting one (by its pending retry, if any) when none is under way. */
async function run(simulator, clock, { cluster, task, status, cause }) {
  const entry = simulator.call('GET', `/cluster/${cluster}/tasks?all=true&task_id=${task}`)?.[0];
  if (entry?.retry) await clock.advance(Date.parse(entry.next_activation) - clock.now());
  else if (entry) simulator.call('PUT', `/cluster/${cluster}/task/${entry.type}/${task}/start`);
  if (status !== 'RUNNING') simulator.finishRun(task, status, cause);
}

test('the fixture has scenarios', (t) => t.true(scenarios.length > 30));

for (const { name, steps } of scenarios) {
  test(`replays ${name}`, async (t) => {
    const clock = new FakeClock('2026-03-01T00:00:00Z');
    const simulator = new ManagerSimulator({ clock, version: '3.12.0', runDuration: Infinity });
    // The transcripts restore the keyspace `ks`.
    const database = simulator.connectCql('db.test');
    database.createKeyspace('ks');
    database.createTable('ks.items');
    const contents = buildSnapshotContents(database.schema);
    simulator.seedSnapshot({ location: 's3:bucket', tag: 'sm_20240101000000UTC', contents });
    simulator.setBucketMissing('missing-bucket', true);
    simulator.setHostDown('unreachable.invalid', true);
    if (name === 'cluster-unreachable') simulator.setAgentToken('db.test', 'token');
    const ids = new Map();

    for (const [index, step] of steps.entries()) {
      const { method, path, body } = JSON.parse(
        JSON.stringify(step.request).replace(PLACEHOLDER, (_, id) => ids.get(id)),
      );
      if (path === '/_restart') simulator.restart();
      else if (path === '/_run') await run(simulator, clock, body);
      else {
        const reply = simulator.handle({ method, path, body: stringifyWithSpaces(body) });
        const parsed = reply.body ? JSON.parse(reply.body) : undefined;
        if (Array.isArray(parsed) && !path.includes('/history')) {
          parsed.sort((a, b) => (a.type ?? '').localeCompare(b.type ?? '') || a.name.localeCompare(b.name));
        }
        const actual = {
          status: reply.status,
          location: reply.location ?? null,
          ...(reply.body && { body: parsed }),
        };
        t.deepEqual(
          maskPlaceholders(step.response, actual, ids),
          step.response,
          `step ${index}: ${method} ${path}`,
        );
      }
    }
    t.is(new Set(ids.values()).size, ids.size, 'each placeholder stands for an ID of its own');
  });
}
