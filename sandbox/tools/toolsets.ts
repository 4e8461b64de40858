import { createCondaInstaller } from './conda.ts';
import { createDebianInstaller } from './debian.ts';
import { createEnvtestInstaller, ENVTEST_RELEASE } from './envtest.ts';
import type { Toolset } from './find.ts';

export const KUBERNETES: Toolset<'etcd' | 'kube-apiserver' | 'kubectl'> = {
  name: 'kubernetes',
  programs: ['etcd', 'kube-apiserver', 'kubectl'],
  variable: 'KUBEBUILDER_ASSETS',
  installers: [
    createCondaInstaller(['kubernetes-server', 'kubernetes-client', 'etcd']),
    createEnvtestInstaller(ENVTEST_RELEASE),
  ],
  advice:
    'Install micromamba and try again, or put etcd, kube-apiserver and kubectl on PATH, ' +
    'or set KUBEBUILDER_ASSETS to a directory that contains them (`setup-envtest use -p path` prints one).',
};

/** The oldest release that docs/reference/compatibility.md and the chart's `kubeVersion` claim. */
export const OLDEST_KUBERNETES_VERSION = '1.29';

/** Only the server is old: etcd and kubectl are those of `KUBERNETES`. */
export const OLDEST_API_SERVER: Toolset<'kube-apiserver'> = {
  name: `kubernetes-${OLDEST_KUBERNETES_VERSION}`,
  programs: ['kube-apiserver'],
  variable: 'OLDEST_KUBEBUILDER_ASSETS',
  ignorePath: true,
  installers: [createCondaInstaller([`kubernetes-server=${OLDEST_KUBERNETES_VERSION}`])],
  advice:
    'Install micromamba and try again, or set OLDEST_KUBEBUILDER_ASSETS to a directory that contains that release ' +
    `(\`setup-envtest use -p path ${OLDEST_KUBERNETES_VERSION}\` prints one).`,
};

export const HELM: Toolset<'helm'> = {
  name: 'helm',
  programs: ['helm'],
  installers: [createCondaInstaller(['kubernetes-helm'])],
  advice: 'Put helm on PATH, or install micromamba and try again.',
};

/** conda-forge's prometheus package leaves promtool out. Debian 12 has it in prometheus, later releases on its own. */
export const PROMTOOL: Toolset<'promtool'> = {
  name: 'promtool',
  programs: ['promtool'],
  installers: [createDebianInstaller('promtool', ['promtool', 'prometheus'])],
  advice: 'Put promtool on PATH. It comes with Prometheus, as in `brew install prometheus`.',
};

export const UMOCI: Toolset<'umoci'> = {
  name: 'umoci',
  programs: ['umoci'],
  installers: [createDebianInstaller('umoci', ['umoci'])],
  advice: 'Put umoci on PATH.',
};

export const BUBBLEWRAP: Toolset<'bwrap'> = {
  name: 'bubblewrap',
  programs: ['bwrap'],
  installers: [createDebianInstaller('bwrap', ['bubblewrap']), createCondaInstaller(['bubblewrap'])],
  advice: 'Put bwrap on PATH. It comes with bubblewrap, and needs Linux with user namespaces.',
};

/** The Lua version of Argo CD's health checks. */
export const LUA: Toolset<'lua5.1'> = {
  name: 'lua',
  programs: ['lua5.1'],
  installers: [createDebianInstaller('lua5.1', ['lua5.1'])],
  advice: 'Put lua5.1 on PATH.',
};
