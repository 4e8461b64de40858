/** A running controller process, measured through Linux's /proc and the probe. */
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { ManagedProcess } from '../sandbox/kube/process.ts';
import { type Condition, waitUntil } from '../sandbox/wait.ts';
import type { LaunchCommand } from './pod.ts';
import type { ProbeSettings, ProbeSample } from './probe.ts';
import { getMonotonicMs, WAIT_OPTIONS } from './time.ts';

/** The unit of /proc's times, whatever the kernel's own tick. */
const CLOCK_TICKS_PER_SECOND = 100;

export interface LaunchOptions {
  readonly command: LaunchCommand;
  /** The directory for the log and the probe's files. `label` is their file name prefix. */
  readonly outputDirectory: string;
  readonly label: string;
  /** If set, preloads the probe and multiplies the controller's clock speed by this factor. */
  readonly probeSpeed?: number;
}

async function buildProbeEnv(directory: string, settings: ProbeSettings): Promise<Record<string, string>> {
  const outfile = join(directory, 'probe.mjs');
  await build({ entryPoints: [join(import.meta.dirname, 'probe.ts')], outfile, format: 'esm' });
  writeFileSync(settings.file, '');
  return {
    BENCH_PROBE: JSON.stringify(settings),
    NODE_OPTIONS: `--expose-gc --import=${pathToFileURL(outfile).href}`,
  };
}

export class DaemonProcess {
  readonly startedAt = getMonotonicMs();
  readonly #child: ManagedProcess;
  readonly #samplesFile: string;

  private constructor({ program, args, env }: LaunchCommand, logFile: string, samplesFile: string) {
    this.#child = new ManagedProcess(program, args, logFile, env);
    this.#samplesFile = samplesFile;
  }

  static async use<T>(
    launchOptions: LaunchOptions,
    callback: (daemon: DaemonProcess) => Promise<T>,
  ): Promise<T> {
    const { command, outputDirectory, label, probeSpeed: speed } = launchOptions;
    const file = join(outputDirectory, `${label}.samples`);
    const env = { ...command.env, ...(speed && (await buildProbeEnv(outputDirectory, { file, speed }))) };
    const daemon = new DaemonProcess({ ...command, env }, join(outputDirectory, `${label}.log`), file);
    try {
      const result = await callback(daemon);
      // A clean exit is what makes --cpu-prof write its file.
      daemon.#sendSignal('SIGTERM');
      await waitUntil(() => !daemon.#child.running, 'the controller to exit', WAIT_OPTIONS);
      return result;
    } finally {
      await daemon.#child.kill();
    }
  }

  /** Waits until `read` returns a value. Rejects immediately if the controller exits. */
  waitUntil<T>(read: Condition<T>, description: string): Promise<T> {
    return waitUntil(
      () => {
        this.assertRunning();
        return read();
      },
      description,
      WAIT_OPTIONS,
    );
  }

  /** User and system time of all its threads. */
  readCpuSeconds(): number {
    const fields = readFileSync(this.#getProcPath('stat'), 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return (Number(fields[11]) + Number(fields[12])) / CLOCK_TICKS_PER_SECOND;
  }

  readPeakMiB(): number {
    return Number(/^VmHWM:\s+(\d+) kB/m.exec(readFileSync(this.#getProcPath('status'), 'utf8'))?.[1]) / 1024;
  }

  countSockets(): number {
    const directory = this.#getProcPath('fd');
    return readdirSync(directory).filter((fd) => {
      try {
        return readlinkSync(join(directory, fd)).startsWith('socket:');
      } catch {
        // The descriptor was closed after the directory was listed.
        return false;
      }
    }).length;
  }

  /** Requires the probe. Triggers garbage collection, so read CPU and memory usage first. */
  async takeSample(): Promise<ProbeSample> {
    const readLines = (): string[] => readFileSync(this.#samplesFile, 'utf8').split('\n').slice(0, -1);
    const { length } = readLines();
    this.#sendSignal('SIGUSR2');
    return JSON.parse(await this.waitUntil(() => readLines()[length], 'the probe to answer')) as ProbeSample;
  }

  assertRunning(): void {
    if (!this.#child.running) throw new Error(`the controller exited:\n${this.#child.readLogTail()}`);
  }

  #sendSignal(signal: NodeJS.Signals): void {
    this.assertRunning();
    process.kill(Number(this.#child.pid), signal);
  }

  #getProcPath(name: string): string {
    this.assertRunning();
    return `/proc/${this.#child.pid}/${name}`;
  }
}
