import { resolveTimeInput } from '../../api/time-input.ts';
import { formatTimestamp } from '../../util/time.ts';
import { CommandError } from '../command.ts';
import { withSession } from '../session.ts';
import { changeSuspension } from '../suspension.ts';
import type { suspendFlags } from './command.ts';

export const run = withSession<typeof suspendFlags>(async ({ args, flags }, io, session) => {
  const now = io.clock.now();
  const until = flags.until ? resolveTimeInput(flags.until, now) : now + (flags.for ?? 0);
  if (until <= now)
    throw new CommandError([
      `--until: ${formatTimestamp(until)} has passed; a time without an offset is UTC`,
    ]);
  return changeSuspension(args, until, flags, io, session);
});
