// Runs the shipped health checks in Lua 5.1, without the libraries that Argo CD disables.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART_DIRECTORY } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { LUA } from '../../sandbox/tools/toolsets.ts';
import { buildCrds } from '../../src/kinds/crds.ts';
import { requireTools } from '../helpers/tools.ts';

const { programs, suite } = await requireTools(LUA);
const test = suite();
const { data } = parse(await readFile(join(CHART_DIRECTORY, 'files/argocd-cm.yaml'), 'utf8'));
const getHealthScript = (kind) => data[`resource.customizations.health.manager-controller.io_${kind}`];

function toLua(value) {
  if (value === null || value === undefined) return 'nil';
  if (typeof value !== 'object') return JSON.stringify(value);
  if (Array.isArray(value)) return `{${value.map(toLua)}}`;
  return `{${Object.entries(value).map(([key, item]) => `[${toLua(key)}]=${toLua(item)}`)}}`;
}

function runHealthCheck(object) {
  const input = `
    local check = assert(loadstring([==[${getHealthScript(object.kind)}]==]))
    local health = setfenv(check, { obj = ${toLua(object)}, ipairs = ipairs, pairs = pairs, table = table })()
    io.write(health.status, " ", health.message)`;
  return runProgram(programs['lua5.1'], ['-'], { input });
}

/** Each condition is written `type status reason`. */
function buildTask(conditions, { generation = 1, spec = {} } = {}) {
  const parsed = conditions
    .map((text) => text.split(' '))
    .map(([type, status, reason]) => ({ type, status, reason, message: 'why' }));
  return {
    kind: 'ManagerTask',
    metadata: { generation },
    spec,
    status: { observedGeneration: 1, conditions: parsed },
  };
}

test('every kind of ours is Progressing until the controller has seen it', async (t) => {
  for (const { spec } of buildCrds()) {
    const object = { kind: spec.names.kind, metadata: { generation: 1 }, spec: {} };
    const status = spec.versions[0].schema.openAPIV3Schema.properties.status.default;
    t.regex(await runHealthCheck(object), /^Progressing Waiting/);
    t.regex(await runHealthCheck({ ...object, status }), /^Progressing Waiting/);
  }
});

const READY = 'Ready True InSync';
for (const [title, object, expected] of [
  ['runs that succeed', buildTask([READY, 'Healthy True RunSucceeded']), 'Healthy RunSucceeded: why'],
  ['no run yet', buildTask([READY, 'Healthy Unknown AwaitingFirstRun']), 'Healthy AwaitingFirstRun: why'],
  [
    'unknown run health',
    buildTask([READY, 'Healthy Unknown LatenessUnknown']),
    'Progressing LatenessUnknown: why',
  ],
  ['an overdue run', buildTask([READY, 'Healthy False Overdue']), 'Degraded Overdue: why'],
  [
    'an overdue run and no Manager',
    buildTask(['Ready Unknown SyncFailed', 'Healthy False Overdue']),
    'Degraded Overdue: why',
  ],
  ['no Manager', buildTask(['Ready Unknown SyncFailed']), 'Progressing SyncFailed: why'],
  [
    'a need for manual intervention',
    buildTask(['Ready False Conflict', 'Stalled True Conflict']),
    'Degraded Conflict: why',
  ],
  [
    'nodes that are down',
    buildTask([READY, 'Reachable False NodesUnreachable']),
    'Degraded NodesUnreachable: why',
  ],
  ['no backup yet', buildTask([READY, 'Protected False AwaitingBackup']), 'Healthy InSync: why'],
  ['no backup', buildTask([READY, 'Protected False NoBackup']), 'Degraded NoBackup: why'],
  ['a partial backup', buildTask([READY, 'Protected False PartialBackup']), 'Degraded PartialBackup: why'],
  ['no conditions', buildTask([]), 'Progressing Unknown: '],
  ['a suspension', buildTask([READY], { spec: { suspend: true } }), 'Suspended spec.suspend is true'],
  [
    'a status of an earlier spec',
    buildTask([READY], { generation: 2 }),
    'Progressing Waiting for manager-controller to see this spec',
  ],
]) {
  test(`an object with ${title} is ${expected.split(' ')[0]}`, async (t) =>
    t.is(await runHealthCheck(object), expected));
}
