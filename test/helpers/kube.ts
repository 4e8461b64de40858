import { readFile } from 'node:fs/promises';
import { registerCompletionHandler, type SerialFn } from 'ava';
import { type KubeServer, startKubeServer } from '../../sandbox/kube/server.ts';
import { KUBERNETES } from '../../sandbox/tools/toolsets.ts';
import { requireTools } from './tools.ts';

// Awaited here because ava must know whether a test is skipped when it is declared.
const { suite } = await requireTools(KUBERNETES);

/** Several servers share the cores, so they use less CPU with one thread and fewer garbage collections. */
const SERVER_ENV = { GOMAXPROCS: '1', GOGC: '500' };

/** Shared by the files of a batch. */
let server: KubeServer | undefined;
let revertToInitial: () => Promise<void>;
let revertToCrdsInstalled: (() => Promise<void>) | undefined;
registerCompletionHandler(() => void server?.stop());

/** Consecutive files with `installCrds` keep the CRDs, whose installation costs the server a second of CPU. */
async function prepareServer(installCrds: boolean): Promise<void> {
  if (installCrds && revertToCrdsInstalled) return revertToCrdsInstalled();
  if (server) await revertToInitial();
  else {
    server = await startKubeServer({ serverEnv: SERVER_ENV });
    revertToInitial = await server.checkpoint();
  }
  if (!installCrds) return;
  await server.apply(await readFile(new URL('../../deploy/manifests/crds.yaml', import.meta.url), 'utf8'));
  revertToCrdsInstalled = await server.checkpoint();
}

/**
 * An API server that has no objects of other files: up before the calling file's `test.before` hooks, and until after
 * its `test.after` hooks. With `installCrds`, it serves this project's kinds.
 */
export function createKubeSuite({ installCrds = false } = {}): { test: SerialFn; kube: () => KubeServer } {
  const test = suite();
  test.before('start or revert kube-apiserver', () => prepareServer(installCrds));
  return {
    test,
    kube() {
      if (!server) throw new Error('kube() works only inside a test or hook of its suite');
      return server;
    },
  };
}
