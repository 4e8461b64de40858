import { setImmediate } from 'node:timers/promises';
import ava, { type SerialFn } from 'ava';
import { findTools, type Toolset } from '../../sandbox/tools/find.ts';
import { getErrorMessage } from '../../src/util/text.ts';

/** `test.serial`, with every test and hook skipped. */
function createSkippedSuite(): SerialFn {
  const hook = Object.assign(() => undefined, { always: () => undefined });
  const skip = (...args) => ava.serial.skip(...args);
  const hooks = { before: hook, beforeEach: hook, after: hook, afterEach: hook };
  return Object.assign(skip, hooks, { skip, failing: skip });
}

/**
 * The toolset's programs, and `suite()`, which gives the `test` to declare their tests with. Without the programs
 * it throws in CI, and elsewhere says why and skips. Await it before the file declares any test or hook.
 */
export async function requireTools<Program extends string>(toolset: Toolset<Program>) {
  // ava starts a file's run at the first real wait after a declaration. Always waiting makes a late call fail
  // everywhere, not only on a machine that has yet to install the programs.
  await setImmediate();
  try {
    return { programs: await findTools(toolset), suite: (): SerialFn => ava.serial };
  } catch (error) {
    const suite = (): SerialFn => {
      if (process.env.CI) throw error;
      console.error(`\n!!! SKIPPING tests in ${ava.meta.file}\n!!! ${getErrorMessage(error)}\n`);
      return createSkippedSuite();
    };
    return { programs: undefined, suite };
  }
}
