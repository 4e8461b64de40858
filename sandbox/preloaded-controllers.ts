import { CONTROLLER_DESCRIPTORS } from '../src/cmd/options/plan.ts';
import type { ControllerDescriptor } from '../src/controller/descriptor.ts';

/** For a daemon on a fake clock, where an `import()` would resolve at a nondeterministic time. */
export const PRELOADED_CONTROLLERS: readonly ControllerDescriptor[] = await Promise.all(
  CONTROLLER_DESCRIPTORS.map(async (descriptor) => {
    const loaded = await descriptor.load();
    return { name: descriptor.name, load: () => Promise.resolve(loaded) };
  }),
);
