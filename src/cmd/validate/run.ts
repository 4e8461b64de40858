import { findDuplicateConfigs } from '../../manifests/configs.ts';
import { formatLocatedProblem, readManifests } from '../../manifests/read.ts';
import {
  computeUpcomingRuns,
  expandPolicyManifests,
  getManifestScheduleWarnings,
} from '../../manifests/schedules.ts';
import { formatCount } from '../../util/format.ts';
import { CommandError, type RunFunction } from '../command.ts';
import { formatKubectlName, printInFormat, printLine, printTable } from '../output.ts';
import type { validateFlags } from './command.ts';

const SEVERITY_STYLES = { error: 'red', warning: 'yellow', note: 'dim' } as const;

export const run: RunFunction<typeof validateFlags> = async (
  { args, flags },
  { stdin, stdout, stderr, clock, signal },
) => {
  const paths = [...(flags.filename ?? []), ...args];
  const {
    manifests,
    problems: readProblems,
    checkedCount: checked,
    otherCount: others,
  } = await readManifests(paths, stdin, signal);
  // In `helm template | validate -`, empty input means that helm failed, so it must not pass.
  if (checked + others === 0 && !readProblems.some(({ severity }) => severity === 'error')) {
    throw new CommandError([`found no Kubernetes object in ${paths.join(', ')}`]);
  }

  const now = clock.now();
  const expansion = expandPolicyManifests(manifests);
  const expanded = [...manifests, ...expansion.tasks];
  const schedules = await computeUpcomingRuns(expanded, now, signal);
  const problems = [
    ...readProblems,
    ...expansion.errors,
    ...findDuplicateConfigs(manifests),
    ...(await getManifestScheduleWarnings(expanded, now, signal)),
  ];
  const [errors = 0, warnings = 0] = ['error', 'warning'].map(
    (expected) => problems.filter(({ severity }) => severity === expected).length,
  );

  printInFormat(
    stdout,
    flags.output,
    { valid: errors === 0, checked, problems, schedules },
    () => {
      for (const problem of problems) {
        printLine(stdout, {
          text: formatLocatedProblem(problem),
          style: SEVERITY_STYLES[problem.severity],
        });
      }
      const rows = schedules.map(({ object, type, name, schedule, suspended, nextRuns, unpicked }) => [
        object,
        name ? `${type}/${name}` : type,
        schedule,
        nextRuns.join(', ') ||
          (suspended ? 'suspended' : unpicked ? 'picked for each cluster and namespace' : 'never'),
      ]);
      if (rows.length > 0 && problems.length > 0) printLine(stdout);
      if (rows.length > 0) printTable(stdout, ['OBJECT', 'TASK', 'SCHEDULE', 'NEXT RUNS'], rows);
      const countsText = `${formatCount(errors, 'error')}, ${formatCount(warnings, 'warning')}`;
      const otherKindsSuffix = others > 0 ? ` (and ${others} of other kinds)` : '';
      printLine(stderr, `Checked ${formatCount(checked, 'object')}${otherKindsSuffix}: ${countsText}.`);
    },
    manifests.map(({ object }) => formatKubectlName(object)),
  );
  if (flags.output === 'name')
    for (const problem of problems) printLine(stderr, formatLocatedProblem(problem));
  return errors > 0 ? 1 : 0;
};
