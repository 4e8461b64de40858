import type { DaemonProcess } from '../daemon.ts';
import type { BenchmarkFleet } from '../fleet.ts';
import type { ManagerProcess } from '../manager.ts';

/** One controller process with its API server and Manager. */
export interface BenchmarkContext {
  readonly fleet: BenchmarkFleet;
  readonly manager: ManagerProcess;
  readonly daemon: DaemonProcess;
}
