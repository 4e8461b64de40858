/** `recovery export`: prints the recovery file of the live fleet, or of a copy of a bucket's manifests. */
import { getBuckets } from '../../backup/snapshot.ts';
import { exportFromManifests } from '../../fleet/recovery/bucket-manifests.ts';
import { exportFromFleet } from '../../fleet/recovery/export.ts';
import { buildRecoveryFile, type ExportResult, readRecoveryFile } from '../../fleet/recovery/file.ts';
import { formatCount } from '../../util/format.ts';
import { CommandError, type Io } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { openFleet } from '../open-fleet.ts';
import { printInFormat, printLine, printWarnings } from '../output.ts';
import { type Session, withSession } from '../session.ts';
import type { exportFlags } from './command.ts';

/** The file was printed, but may lack a cluster or an ID. */
const INCOMPLETE_EXPORT_EXIT_CODE = 2;

async function exportLiveFleet(
  flags: FlagValues<typeof exportFlags>,
  io: Io,
  session: Session,
): Promise<ExportResult> {
  const fleet = await openFleet(flags, io, session, {}, flags['list-timeout']);
  printWarnings(io.stderr, fleet.unlistedWarnings);
  return exportFromFleet(fleet, (await session.getKubeClients()).watched, io.signal);
}

export const run = withSession<typeof exportFlags>(async ({ flags }, io, session) => {
  const { stdout, stderr, signal } = io;
  const { manifests, location = [], 'priorities-from': previousPath } = flags;
  const previousEntries = previousPath ? await readRecoveryFile(previousPath, io.stdin, signal) : [];
  const { entries, warnings, errors } = manifests
    ? await exportFromManifests(manifests, getBuckets(location), signal)
    : await exportLiveFleet(flags, io, session);
  printWarnings(stderr, warnings);
  if (entries.length === 0) throw new CommandError([...errors, 'found no cluster that has a backup']);

  if (flags.output === 'yaml')
    printLine(stdout, '# For "manager-controller recovery run -f". A higher priority is restored first.');
  printInFormat(stdout, flags.output, buildRecoveryFile(entries, previousEntries), () => undefined);
  printLine(stderr, `Exported ${formatCount(entries.length, 'cluster')}.`);
  if (errors.length > 0) throw new CommandError(errors, INCOMPLETE_EXPORT_EXIT_CODE);
  return 0;
});
