// Child processes and temporary directories that cannot outlive this process, even after SIGKILL. Each is monitored by
// a shell that reads a pipe from this process, which the kernel closes on any exit.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';

export const LOOPBACK = '127.0.0.1';

const RUN_UNTIL_EOF = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null';
/** The second attempt removes files that a terminating child wrote during the first. */
const REMOVE_AT_EOF = 'read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }';

/** A server in its own process group, so that Ctrl-C reaches only the parent, which controls the shutdown order. */
export class ManagedProcess {
  readonly name: string;
  readonly pid: number | undefined;
  readonly exited: Promise<unknown>;
  readonly #logFile: string;
  readonly #kill: () => void;
  #running = true;

  constructor(program: string, args: readonly string[], logFile: string, env: NodeJS.ProcessEnv = {}) {
    this.name = basename(program);
    this.#logFile = logFile;
    const log = openSync(logFile, 'w');
    const child = spawn('/bin/sh', ['-c', RUN_UNTIL_EOF, 'sh', program, ...args], {
      detached: true,
      stdio: ['pipe', log, log],
      // Nothing else is inherited: ETCD_* and proxy variables would redirect the servers.
      env: { PATH: process.env.PATH, ...env },
    });
    closeSync(log);
    this.pid = child.pid;
    this.#kill = () => child.kill('SIGKILL');
    this.exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve)).then(() => {
      this.#running = false;
    });
  }

  get running(): boolean {
    return this.#running;
  }

  readLogTail(): string {
    return readFileSync(this.#logFile, 'utf8').trimEnd().split('\n').slice(-15).join('\n');
  }

  /** Sends SIGKILL: no data needs a graceful shutdown, and kube-apiserver would wait a minute for its watches. */
  async kill(): Promise<void> {
    this.#kill();
    await this.exited;
  }
}

export interface TempDirectory {
  readonly path: string;
  remove(): Promise<void>;
}

export function createTempDirectory(): TempDirectory {
  const path = mkdtempSync(join(tmpdir(), 'manager-controller-kube-'));
  const cleanupProcess = spawn('/bin/sh', ['-c', REMOVE_AT_EOF, 'sh', path], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const exited = once(cleanupProcess, 'exit');
  return {
    path,
    async remove() {
      cleanupProcess.stdin.destroy();
      await exited;
    },
  };
}

/** A port that was free a moment ago. Another process may still take it first. */
export async function findFreePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
