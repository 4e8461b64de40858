import { buildCrds } from '../../kinds/crds.ts';
import type { RunFunction } from '../command.ts';
import type { manifestOutputFlags } from '../options/client.ts';
import { printObjects } from '../output.ts';

export const run: RunFunction<typeof manifestOutputFlags> = ({ flags }, { stdout }) => {
  printObjects(stdout, flags.output, buildCrds());
  return 0;
};
