/** The released exit codes, keys of `-o json` and metrics that `FleetScenario` produces. */
import test from 'ava';
import { getReleasedFacts, findMissingFacts } from './facts.ts';
import { FleetScenario } from './fleet-scenario.ts';

test('a fleet with policies, drills and restores keeps its output and metrics', async (t) => {
  const scenario = await FleetScenario.create(t);
  await scenario.populate();
  await scenario.recordCommands();
  // The changelog has the upgrade step: these manifests are blocked or reduce protection.
  const expectedFacts = getReleasedFacts('fleetOutput').map((fact) =>
    fact === 'plan -f - --prune exits 0' ? 'plan -f - --prune exits 3' : fact,
  );
  t.deepEqual(findMissingFacts(expectedFacts, [...scenario.outputFacts]), []);
  t.deepEqual(findMissingFacts(getReleasedFacts('fleetMetrics'), [...scenario.listMetricFacts]), []);
});
