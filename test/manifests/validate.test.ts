import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { addAbortSignal, PassThrough } from 'node:stream';
import test from 'ava';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { buildCrds } from '../../src/kinds/crds.ts';
import { runCommandLine } from '../../src/cmd/cli.ts';
import { readManifests } from '../../src/manifests/read.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { buildScyllaCluster, buildTask } from '../world/builders.ts';
import { location } from '../world/fixtures.ts';

async function runCliInProcess(argv, input = '', io = {}) {
  const output = { stdout: '', stderr: '' };
  const stream = (name) => ({ write: (text) => (output[name] += text), isTerminal: false, colour: false });
  const streams = { stdin: [input], stdout: stream('stdout'), stderr: stream('stderr') };
  const clock = new FakeClock('2026-01-01T00:00:00Z');
  const code = await runCommandLine(argv, {
    ...streams,
    env: {},
    clock,
    signal: new AbortController().signal,
    ...io,
  });
  return { code, ...output };
}

const validate = (input) => runCliInProcess(['validate', '-'], input);
const getReport = async (input) =>
  JSON.parse((await runCliInProcess(['validate', '-', '-o', 'json'], input)).stdout);
const getNextRuns = async (schedule) =>
  (await getReport(stringify(buildTask({ repair: {}, schedule })))).schedules[0].nextRuns;

const HEAD = `apiVersion: manager-controller.io/v1alpha1
kind: ManagerTask
metadata: {name: x}
spec:
  clusterRef: {kind: ManagerCluster, name: vm}
`;

test('a signal while reading standard input exits 130 without a report', async (t) => {
  const stop = new AbortController();
  const stdin = addAbortSignal(stop.signal, new PassThrough()).on('newListener', (event) => {
    if (event === 'readable') setImmediate(() => stop.abort());
  });
  t.deepEqual(await runCliInProcess(['validate', '-'], '', { stdin, signal: stop.signal }), {
    code: 130,
    stdout: '',
    stderr: '',
  });
});

test('every problem has its file, line, object, field and a suggestion', async (t) => {
  const input = `# first\nkind: ConfigMap\n---\n${HEAD}  backup:\n    retension:\n    location:\n      - s3:a\n      - s3://b\n`;
  const { code, stdout, stderr } = await validate(input);
  const lines = stdout.trimEnd().split('\n');
  t.is(code, 1);
  t.is(
    lines[0],
    '<stdin>:10: error: ManagerTask x: spec.backup.retension: unknown field; did you mean "retention"?',
  );
  t.regex(lines[1], /^<stdin>:13: error: ManagerTask x: spec.backup.location\[1\]: .* as in "s3:b"$/);
  t.is(stderr, 'Checked 1 object (and 1 of other kinds): 2 errors, 0 warnings.\n');
});

test('it prints the next three runs', async (t) => {
  const { code, stdout } = await validate(
    stringify(buildScyllaCluster({ backups: [{ name: 'a', location, cron: '@daily' }] })),
  );
  t.is(code, 0);
  t.regex(
    stdout,
    /ScyllaCluster db\/x +backup\/a +@daily +2026-01-02T00:00:00Z, 2026-01-03T\S+, 2026-01-04T\S+\n$/,
  );
  t.deepEqual(await getNextRuns({}), ['2026-01-01T00:00:00Z']);
  t.deepEqual(await getNextRuns({ startDate: 'now+1h' }), ['2026-01-01T01:00:00Z']);
  t.deepEqual(
    await getNextRuns({ interval: '1w' }),
    ['01', '08', '15'].map((day) => `2026-01-${day}T00:00:00Z`),
  );
});

test('a one-shot task in the past is a warning', async (t) => {
  const { code, stdout } = await validate(
    `${HEAD}  repair: {}\n  schedule:\n    startDate: 2020-01-01T00:00:00Z\n`,
  );
  t.is(code, 0);
  t.regex(stdout, /^<stdin>:8: warning: .*startDate: .*never run/);
});

const plain = buildTask({ schedule: { cron: '@daily' }, backup: { location } });
const [yaml, json] = [stringify(plain), JSON.stringify(plain, undefined, '\t')];
const served = { uid: 'u', creationTimestamp: null, managedFields: [{}], annotations: { 'a.io/b': 'c' } };

for (const [title, input] of Object.entries({
  'CRLF and a BOM': Buffer.from(`\ufeff${yaml.replaceAll('\n', '\r\n')}`),
  'lone CRs': `# comment\n${yaml}`.replaceAll('\n', '\r'),
  'JSON with tabs': json,
  'JSON objects in a row': `{"kind": "Pod"}\n${json}\n`,
  'helm template': `---\n# Source: a.yaml\n---\napiVersion: v1\nkind: Service\n---\n# Source: b.yaml\n${yaml}---\n`,
  'kubectl get': stringify({
    kind: 'List',
    items: [{ ...buildTask(plain.spec, served), status: { taskId: 'a' } }],
  }),
  'a typed list': stringify({
    apiVersion: plain.apiVersion,
    kind: 'ManagerTaskList',
    items: [{ ...plain, kind: undefined }],
  }),
  'empty fields': `${yaml}  repair:\n  maxAge: ~\n`,
})) {
  test(`it reads ${title}`, async (t) => {
    const { manifests, problems } = await readManifests(['-'], [input]);
    t.deepEqual(problems, []);
    t.deepEqual(
      manifests.map(({ object }) => object.spec),
      [plain.spec],
    );
  });
}

test('scalars are read as kubectl reads them', async (t) => {
  const input = `${HEAD}  suspend: yes\n  schedule:\n    window: [22:00, 6:00]\n  repair: {parallel: 010}\n`;
  const { manifests } = await readManifests(['-'], [input]);
  t.like(manifests[0].object.spec, {
    suspend: true,
    schedule: { window: ['22:00', '6:00'] },
    repair: { parallel: 8 },
  });
  t.regex(
    (await validate(`${HEAD}  repair:\n    dc: [no]\n`)).stdout,
    /dc\[0\]: must be text; put the value in quotes/,
  );
});

test('a problem in a merged mapping points at the line that defines it', async (t) => {
  const { problems } = await getReport(`kind: List
items:
  - apiVersion: scylla.scylladb.com/v1
    kind: ScyllaCluster
    metadata: {name: x}
    spec:
      repairs:
        - &base
          name: a
          intensity: high
        - {<<: *base, name: b}
        - {<<: *base, name: c, intensity: '2'}
`);
  t.deepEqual(
    problems.map(({ line, field }) => `${line} ${field}`),
    ['10 spec.repairs[0].intensity', '10 spec.repairs[1].intensity'],
  );
});

for (const [title, input, message] of [
  ['a repeated key', `${HEAD}  repair: {}\n  repair: {}\n`, /:7: error: .*given twice/],
  ['a tab', `${HEAD}\trepair: {}\n`, /:6: error: .*not tabs/],
  ['an unquoted descriptor', `${HEAD}  schedule:\n    cron: @daily\n`, /:7: error: .*in quotes/],
  ['an unquoted star', `${HEAD}  schedule:\n    cron: */5 * * * *\n`, /:7: error: .*in quotes/],
  ['an alias inside its own anchor', 'kind: List\nitems: &a [*a]\n', /:2: error: .*no finished anchor/],
  ['a misspelt kind', yaml.replace('ManagerTask', 'ManagerTasks'), /:2: error: .*did you mean "ManagerTask"/],
  ['a missing kind', 'apiVersion: v1\nmetadata: {}\n', /:1: error: not a Kubernetes object/],
  ['UTF-16', Buffer.from(`\ufeff${yaml}`, 'utf16le'), /save it as UTF-8/],
  ['empty input', '# nothing\n', /found no Kubernetes object/],
  [
    'a terminal escape',
    stringify(buildTask({ repair: {} }, { name: '\u001b[2J' })),
    /ManagerTask db\/\\u001b\[2J/,
  ],
]) {
  test(`${title} fails with its cause`, async (t) => {
    const { code, stdout, stderr } = await validate(input);
    t.is(code, 1);
    t.regex(stdout + stderr, message);
  });
}

test("no error repeats a Secret's contents", async (t) => {
  for (const value of [
    '*s3cr3t',
    '"s3cr3t',
    '"\\xs3cr3t"',
    '|s3cr3t',
    '!s3cr3t!a b',
    '[s3cr3t]',
    's3cr3t: a',
    's3cr3t!',
  ]) {
    const { code, stdout, stderr } = await validate(
      `apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata:\n  token: ${value}\n`,
    );
    t.is(code, 1, value);
    t.notRegex(stdout + stderr, /s3/);
  }
});

test('directories are searched, and one bad path stops no other', async (t) => {
  const directory = createTempDirectory(t);
  await mkdir(join(directory, 'sub'));
  const files = {
    'a.yml': yaml,
    'sub/b.json': json,
    'values.yaml': 'replicas: 2',
    'notes.md': '@',
    '.hidden.yaml': '@',
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(directory, name), text);
  const { code, stdout } = await runCliInProcess([
    'validate',
    join(directory, 'gone'),
    directory,
    '-o',
    'yaml',
  ]);
  const { problems, checked } = parse(stdout);
  t.deepEqual([code, checked], [1, 2]);
  t.deepEqual(
    problems.map(({ file, severity }) => `${file.slice(directory.length)} ${severity}`),
    ['/gone error', '/values.yaml warning', '/sub/b.json warning'],
  );
});

test('crds prints the definitions as YAML or JSON', async (t) => {
  t.deepEqual(
    parseAllDocuments((await runCliInProcess(['crds'])).stdout).map((document) => document.toJS()),
    buildCrds(),
  );
  t.deepEqual(JSON.parse((await runCliInProcess(['crds', '-o', 'json'])).stdout).items, buildCrds());
});

test('validate takes -f as plan does, and plan says that it needs it', async (t) => {
  const input = stringify(buildTask({ repair: {} }));
  t.deepEqual(await runCliInProcess(['validate', '-f', '-'], input), await validate(input));
  t.regex((await runCliInProcess(['validate'])).stderr, /validate needs FILE/);
  t.regex((await runCliInProcess(['plan', 'backup.yaml'])).stderr, /"backup.yaml" for plan; put -f before/);
});

test('a template that was not rendered is told so', async (t) => {
  const { code, stdout } = await validate(`{{- if .Values.backup }}\n${HEAD}{{- end }}\n`);
  t.is(code, 1);
  t.regex(stdout, /^<stdin>:1: error: .*helm template/);
});

test('metadata that the API server refuses is an error', async (t) => {
  const code = async (metadata) =>
    (await validate(`${HEAD.replace('{name: x}', `{name: x, ${metadata}}`)}  repair: {}\n`)).code;
  for (const metadata of [
    'namespace: a.b',
    `namespace: ${'a'.repeat(64)}`,
    'labels: {tier: 1}',
    'labels: {team: a b}',
    'annotations: {audited: yes}',
    'labels: [a]',
    'labels: {a/b/c: d}',
    'annotations: {a b: c}',
  ])
    t.is(await code(metadata), 1, metadata);
  t.is(
    await code(
      'namespace: a-b, labels: {tier: "1", team: "", app: A_b.c}, annotations: {Example.com/note: a b}',
    ),
    0,
  );
});
