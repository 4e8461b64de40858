/** Manifest layouts that are common in Git repositories, and files that exceed a limit. */
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { stringify } from 'yaml';
import { readManifests } from '../../src/manifests/read.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { buildTask } from '../world/builders.ts';
import { runCommand } from '../world/commands.ts';
import { World } from '../world/world.ts';

const INPUTS = 'test/fixtures/inputs';
const findProblems = async (text) => (await readManifests(['-'], [text])).problems;

test('an encrypted Secret is skipped with a note, and plan uses the live one', async (t) => {
  const world = new World(t);
  const checked = await runCommand(world, `validate ${INPUTS}/sops-folder`);
  t.is(checked.code, 0);
  t.regex(checked.stdout, /token.sops.yaml:2: note: Secret db\/vm-token: is encrypted with SOPS/);
  t.regex(checked.stderr, /0 errors, 0 warnings/);

  world.putSecret('vm-token', { token: 'live' });
  const { clusters } = (await runCommand(world, `plan -f ${INPUTS}/sops-folder -o json`)).parseJson();
  t.like(clusters, [{ actions: [{ action: 'register' }], withheld: [] }]);
});

for (const path of ['kustomize-tree', 'kustomize-tree/overlays/prod/keep-longer.yaml']) {
  test(`a patch is skipped with a note, given ${path}`, async (t) => {
    const { code, stdout } = await runCommand(new World(t), `validate ${INPUTS}/${path}`);
    t.is(code, 0);
    t.regex(stdout, /keep-longer.yaml: note: .*"kubectl kustomize test\/.*\/overlays\/prod"/);
  });
}

test('only what a kustomization lists as a patch is skipped', async (t) => {
  const directory = createTempDirectory(t);
  await mkdir(join(directory, 'patches'));
  const files = {
    'kustomization.yml':
      'resources: [whole.yaml]\npatchesStrategicMerge: [./patches/a.yaml]\npatchesJson6902: [{path: b.json}]\n',
    'patches/a.yaml': stringify(buildTask()),
    'b.json': '[{"op": "remove", "path": "/spec/suspend"}]',
    'whole.yaml': stringify(buildTask()),
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(directory, name), text);
  const { problems } = await readManifests([directory], []);
  t.deepEqual(
    problems.map(({ file, severity }) => `${file.slice(directory.length + 1)} ${severity}`),
    ['b.json note', 'patches/a.yaml note', 'whole.yaml error'],
  );
});

for (const command of ['validate', 'plan -f']) {
  test(`${command} refuses aliases that multiply empty lists`, async (t) => {
    const { code, stdout, stderr } = await runCommand(
      new World(t),
      `${command} ${INPUTS}/empty-list-bomb.yaml`,
    );
    t.is(code, 1);
    t.regex(stdout + stderr, /bomb.yaml:\d+: error: its aliases expand beyond the limit of 8 MiB/);
  });
}

const chain = Array.from({ length: 250 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}]\n`).join('');
const buildAliasCopies = (count) => `kind: Pod\na: &a ${'x'.repeat(2 ** 20)}\nb: [${'*a,'.repeat(count)}]\n`;

for (const [title, text, message] of [
  ['copies of a long text', buildAliasCopies(9), /expand beyond the limit/],
  [
    'copies spread over documents',
    [buildAliasCopies(5), buildAliasCopies(5)].join('---\n'),
    /expand beyond the limit/,
  ],
  ['deep brackets', '['.repeat(10_000), /deeper than the limit of 200/],
  ['a deep chain of aliases', `a0: &a0 []\n${chain}`, /deeper than the limit of 200/],
  ['a large file', Buffer.alloc(16 * 2 ** 20 + 1, '#'), /larger than the limit of 16 MiB/],
  ['too many documents', '---\nkind: Pod\n'.repeat(50_001), /more than the limit of 50000 objects/],
  [
    'too many items',
    `{kind: PodList, items: [${'{},'.repeat(50_001)}]}`,
    /more than the limit of 50000 objects/,
  ],
  ['Latin-1', Buffer.from('kind: Pod # café\n', 'latin1'), /save it as UTF-8/],
]) {
  test(`it refuses ${title}`, async (t) => {
    const problems = await findProblems(text);
    t.is(problems.length, 1);
    t.regex(problems[0].message, message);
  });
}

const buildSharedAnchorList = (count) =>
  stringify(
    {
      kind: 'List',
      items: Array(count)
        .fill(buildTask({ repair: {} }))
        .map((item, n) => ({ ...item, metadata: { name: `t${n}` } })),
    },
    { aliasDuplicateObjects: true },
  );

test('many objects may share an anchor', async (t) => {
  const text = buildSharedAnchorList(500);
  t.regex(text, /spec: \*a1/);
  const { manifests, problems } = await readManifests(['-'], [text]);
  t.deepEqual(problems, []);
  t.is(manifests.filter(({ object }) => object.spec.clusterRef.name === 'vm').length, 500);
});

test('plan refuses more tasks on one cluster than it can compare', async (t) => {
  const repairs = Array.from({ length: 2501 }, (_, n) => ({ name: `r${n}` }));
  const cluster = { apiVersion: 'scylla.scylladb.com/v1', kind: 'ScyllaCluster', metadata: { name: 'prod' } };
  const input = JSON.stringify({ ...cluster, spec: { repairs } });
  const { code, stderr } = await runCommand(new World(t), 'plan -f -', { input });
  t.is(code, 1);
  t.regex(stderr, /ScyllaCluster prod: .* exceed the limit of 2500/);
});

test('an alias takes the latest anchor of its name', async (t) => {
  const text = 'apiVersion: v1\nkind: Secret\nmetadata: {name: &n a, namespace: &n b}\ntype: *n\n';
  t.is((await readManifests(['-'], [text])).manifests[0].object.type, 'b');
});

for (const [title, text] of [
  ['parsing', `kind: Pod\na: [${'1, '.repeat(30_000)}]`],
  ['judging', buildSharedAnchorList(300)],
]) {
  test(`a signal is heard while ${title}`, async (t) => {
    const stop = new AbortController();
    setImmediate(() => stop.abort(new Error('interrupted')));
    await t.throwsAsync(readManifests(['-'], [text], stop.signal), { message: 'interrupted' });
  });
}
