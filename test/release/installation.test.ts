/** The released routes, metrics, exit codes and keys of `-o json`, and what the release stored in Kubernetes. */
import { readFileSync } from 'node:fs';
import { parseManifests } from '../../sandbox/kube/server.ts';
import { runCli } from '../helpers/cli.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { getReleasedFacts, findMissingFacts } from './facts.ts';
import { Tour } from './tour.ts';

const { test, kube } = createKubeSuite();

test('an installation keeps its output, routes, metrics and exit codes', async (t) => {
  const tour = await Tour.open(t, kube());
  const output = [...(await tour.install()), ...(await tour.runCommands())];
  t.deepEqual(
    {
      output: findMissingFacts(getReleasedFacts('output'), output),
      routes: findMissingFacts(getReleasedFacts('routes'), await tour.requestRoutes()),
      metrics: findMissingFacts(getReleasedFacts('metrics'), await tour.scrapeMetrics()),
      endings: findMissingFacts(getReleasedFacts('endings'), await tour.runEndings()),
    },
    { output: [], routes: [], metrics: [], endings: [] },
  );
});

const STORED_RECORDS = { '0.1.0': '../controller/stored-statuses.json', '0.2.0': 'stored-0.2.0.json' };

for (const [version, recordPath] of Object.entries(STORED_RECORDS)) {
  test(`today's CRDs take the objects that ${version} stored whole, status included`, async (t) => {
    const { objects } = JSON.parse(readFileSync(new URL(recordPath, import.meta.url), 'utf8'));
    const namespace = `stored-${version.replaceAll('.', '-')}`;
    await kube().apply([
      ...parseManifests((await runCli(['crds'])).stdout),
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    ]);
    for (const { apiVersion, kind, metadata, spec, status } of objects.filter(({ kind }) =>
      kind.startsWith('Manager'),
    )) {
      const { name, annotations } = metadata;
      const collection =
        kind === 'ManagerPolicy' ? 'managerpolicies' : `namespaces/${namespace}/${kind.toLowerCase()}s`;
      const path = `/apis/${apiVersion}/${collection}`;
      await kube().request('POST', path, { apiVersion, kind, metadata: { name, annotations }, spec });
      const { body } = await kube().request('PATCH', `${path}/${name}/status`, { status });
      t.like(body, { spec, status }, `${kind} ${name}: ${body.message}`);
    }
  });
}
