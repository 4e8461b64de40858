import { formatPurgeRisk, type PurgeRisk } from '../../backup/purge-risk.ts';
import { CommandError, type Io } from '../command.ts';
import { printLine } from '../output.ts';
import { canPrompt, promptConfirmation } from '../prompt.ts';

/** Returns whether the user accepts a purge. Throws if there is a risk that they do not accept. */
export async function confirmPurge(title: string, risk: PurgeRisk | undefined, io: Io): Promise<boolean> {
  if (!risk) return false;
  if (!canPrompt(io))
    throw new CommandError([
      `${title} is not started: ${formatPurgeRisk(risk)}. To accept the purge, add --yes`,
    ]);
  printLine(io.stderr, `${title}: ${formatPurgeRisk(risk)}.`);
  if (await promptConfirmation(io, 'Run it?')) return true;
  throw new CommandError([`${title} is not started, since the answer was not yes`]);
}
