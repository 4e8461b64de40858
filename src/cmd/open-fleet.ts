/** Loads the fleet from a command's flags. */
import { type Fleet, type FleetOptions, loadFleet } from '../fleet/fleet.ts';
import { KIND_TRAITS, SOURCE_KINDS } from '../kinds/registry.ts';
import type { PlanSettings } from '../observer/settings.ts';
import { CommandError, type Io } from './command.ts';
import type { FlagValues } from './flag.ts';
import type { clientFlags, clusterFlags } from './options/client.ts';
import { planOptions } from './options/plan.ts';
import type { Session } from './session.ts';

/** The daemon's settings, as a command's flags give them. */
export function completePlanSettings(
  flags: FlagValues<typeof clusterFlags>,
  remoteServer: string | undefined,
): PlanSettings {
  return planOptions.complete(
    { ...flags, selector: flags['controller-selector'] },
    {
      kinds: SOURCE_KINDS,
      traits: KIND_TRAITS,
      namespace: flags['controller-namespace'],
      remoteServer,
      managerWriteTimeout: flags['manager-write-timeout'],
    },
  );
}

export async function loadFleetFromFlags(
  flags: FlagValues<typeof clusterFlags>,
  io: Io,
  session: Session,
  options: Omit<FleetOptions, 'daemon'>,
  listTimeout?: number,
): Promise<Fleet> {
  const { watched, local, remoteServer } = await session.getKubeClients();
  const daemonSettings = completePlanSettings(flags, remoteServer);
  const namespace = options.namespace ?? daemonSettings.watchNamespace;
  if (namespace !== (daemonSettings.watchNamespace ?? namespace)) {
    throw new CommandError([`the daemon watches only ${daemonSettings.watchNamespace}, not ${namespace}`]);
  }
  return loadFleet(
    { watched, local, manager: await session.createManagerClient(listTimeout) },
    { ...options, daemon: daemonSettings, namespace },
    io,
  );
}

/** The namespace of `-n`, unless `-A` overrides it. */
export const getNamespaceFilter = (flags: FlagValues<typeof clientFlags>): string | undefined =>
  flags['all-namespaces'] ? undefined : flags.namespace;

/** Loads the fleet, filtered by `-n`, `-A` and `-l`. */
export function openFleet(
  flags: FlagValues<typeof clientFlags>,
  io: Io,
  session: Session,
  options: Pick<FleetOptions, 'overlay' | 'listAllNamespaces'> = {},
  listTimeout?: number,
): Promise<Fleet> {
  return loadFleetFromFlags(
    flags,
    io,
    session,
    {
      ...options,
      namespace: getNamespaceFilter(flags),
      selects: flags.selector,
    },
    listTimeout,
  );
}
