import { ANNOTATIONS } from '../../api/names.ts';
import { planImport, readManagerContents } from '../../fleet/import/plan-import.ts';
import { formatCount } from '../../util/format.ts';
import { printLine, printObjects, printWarnings } from '../output.ts';
import { withSession } from '../session.ts';
import type { importFlags } from './command.ts';

export const run = withSession<typeof importFlags>(async ({ flags }, io, session) => {
  const { stdout, stderr, clock } = io;
  const contents = await readManagerContents(await session.createManagerClient(), io);
  const { namespace, 'include-secrets': includeSecrets } = flags;
  const { objects, warnings, managedCount } = planImport(
    contents,
    { namespace, includeSecrets },
    clock.now(),
  );
  const items = objects.filter(({ kind }) => kind !== 'Secret' || includeSecrets);
  printObjects(stdout, flags.output, items);

  printWarnings(stderr, warnings);
  const formatKindCount = (kind: string): string =>
    formatCount(objects.filter((item) => item.kind === kind).length, kind);
  const managedSuffix =
    managedCount > 0
      ? `, leaving out ${managedCount} that ${managedCount === 1 ? 'is' : 'are'} already managed`
      : '';
  printLine(
    stderr,
    `Printed ${formatKindCount('ManagerCluster')} and ${formatKindCount('ManagerTask')}${managedSuffix}.`,
  );
  if (items.length < objects.length) {
    printLine(
      stderr,
      `They refer to ${formatKindCount('Secret')} for agent tokens, which --include-secrets prints too.`,
    );
  }
  if (items.length > 0)
    printLine(
      stderr,
      `Once they are applied and Ready, remove the annotation ${ANNOTATIONS.adopt} before you commit them.`,
    );
  return 0;
});
