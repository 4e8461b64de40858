import type { suspensionFlags } from '../options/client.ts';
import { withSession } from '../session.ts';
import { changeSuspension } from '../suspension.ts';

export const run = withSession<typeof suspensionFlags>(({ args, flags }, io, session) =>
  changeSuspension(args, undefined, flags, io, session),
);
