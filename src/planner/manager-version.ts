import { isReleaseBefore } from '../model/capabilities.ts';
import type { BlockingReason, VersionRequirement } from '../model/index.ts';

export function checkVersionRequirements(
  requirements: readonly VersionRequirement[],
  version: string,
): BlockingReason | undefined {
  const unmet = requirements.filter(({ since }) => isReleaseBefore(version, since));
  if (unmet.length === 0) return undefined;
  const list = unmet.map(({ field, since }) => `${field} needs Manager ${since}`).join('; ');
  return {
    reason: 'ManagerTooOld',
    message: `${list}, but this is ${version}: upgrade it or remove the field`,
  };
}
