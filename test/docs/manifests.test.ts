import test from 'ava';
import { parse, stringify } from 'yaml';
import { renderChart } from '../../sandbox/tools/helm.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { readManifests } from '../../src/manifests/read.ts';
import { writeTempFile } from '../helpers/temp-directory.ts';
import { readRecoveryFile } from '../../src/fleet/recovery/file.ts';
import { dryRun } from '../cmd/io.ts';
import { requireTools } from '../helpers/tools.ts';
import { buildScyllaCluster } from '../world/builders.ts';
import { findNodes } from './_pages.ts';

const helm = await requireTools(HELM);

/** Values of the shell variables that the here-documents use. */
const VARIABLES = { TAG: 'sm_20260101020000UTC', SPEC: '{}' };

const isManifest = (text: string): boolean => /^(apiVersion|kind):/m.test(text);

function extractManifests({ lang, value }): string[] {
  if (lang === 'sh') {
    const bodies = [...value.matchAll(/<<'?(\w+)'?\n([^]*?)\n\1$/gm)].map(([, , body]) => body);
    return bodies.filter(isManifest).map((body) => body.replace(/\$(\w+)/g, (_, name) => VARIABLES[name]));
  }
  // A transcript ends with messages, which begin with a capital.
  if (lang === 'console') return value.match(/^apiVersion:.*(\n[^A-Z].*)*/m)?.slice(0, 1) ?? [];
  if (lang !== 'yaml') return [];
  if (value.startsWith('spec:')) return [stringify(buildScyllaCluster(parse(value).spec))];
  return isManifest(value) ? [value] : [];
}

const blocks = findNodes('code');
const otherYaml = blocks.filter((block) => block.lang === 'yaml' && extractManifests(block).length === 0);
/** Flags are spelt with dashes, and the chart's values in camelCase. */
const isConfigFile = ({ value }): boolean => /^\w+-[\w-]+:/m.test(value);

test('every manifest in the docs validates, with no warning', async (t) => {
  const kinds = new Set<string>();
  for (const block of blocks) {
    for (const text of extractManifests(block)) {
      const { manifests, problems } = await readManifests(['-'], [text]);
      t.deepEqual(problems, [], block.location);
      t.not(manifests.length, 0, block.location);
      for (const { object } of manifests) kinds.add(object.kind);
    }
  }
  t.deepEqual([...kinds].sort(), [
    'ManagerCluster',
    'ManagerClusterConfig',
    'ManagerDrill',
    'ManagerPolicy',
    'ManagerRestore',
    'ManagerTask',
    'ScyllaCluster',
  ]);
});

test('no manifest in the docs requests a run, which applying it again could repeat', (t) => {
  for (const block of blocks) t.notRegex(extractManifests(block).join(), /run-requested-at/, block.location);
});

test('the daemon accepts every config file in the docs', async (t) => {
  for (const { value, location } of otherYaml.filter(isConfigFile)) {
    t.like(await dryRun(['--config', writeTempFile(t, value)]), { code: 0, stderr: '' }, location);
  }
});

const isRecoveryFile = ({ value }) => value.startsWith('version: 1\n');

test('the sample of a recovery file can be read', async (t) => {
  const { value } = otherYaml.find(isRecoveryFile);
  t.deepEqual(await readRecoveryFile('-', [value], new AbortController().signal), parse(value).clusters);
});

helm.suite()("the chart makes a full URL of each alert's link to the manual", async (t) => {
  const values = { prometheusRule: { enabled: true, runbookBaseUrl: 'https://git.example/main/' } };
  const objects = await renderChart(helm.programs.helm, { values });
  const { groups } = objects.find(({ kind }) => kind === 'PrometheusRule').spec;
  for (const { alert, annotations } of groups.flatMap(({ rules }) => rules)) {
    t.is(annotations.runbook_url, `https://git.example/main/docs/guides/alerts.md#${alert.toLowerCase()}`);
  }
});

helm.suite()('all other YAML in the docs is values that the chart accepts', async (t) => {
  for (const { value, location } of otherYaml.filter(
    (block) => !isConfigFile(block) && !isRecoveryFile(block),
  )) {
    await t.notThrowsAsync(renderChart(helm.programs.helm, { values: parse(value) }), location);
  }
});
