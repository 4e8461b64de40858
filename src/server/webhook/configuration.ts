import type { ApiKind } from '../../api/api-kind.ts';
import { GROUP } from '../../api/names.ts';
import type { Clientset, KubeObject, Resource } from '../../clientset/types.ts';

export const WEBHOOK_PATH = '/validate';

const WEBHOOK_CONFIGURATIONS: Resource = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  plural: 'validatingwebhookconfigurations',
};

/** A `url` without a path gets ours. A Service is called on port 443. */
export type WebhookTarget =
  { readonly url: string } | { readonly service: { readonly namespace: string; readonly name: string } };

export interface WebhookRegistration {
  readonly name: string;
  readonly kinds: readonly ApiKind[];
  /** PEM. */
  readonly caBundle: string;
  readonly target: WebhookTarget;
  readonly watchNamespace?: string;
}

function buildEndpoint(target: WebhookTarget): object {
  if ('service' in target) return { service: { ...target.service, path: WEBHOOK_PATH } };
  const url = new URL(target.url);
  if (url.pathname === '/') url.pathname = WEBHOOK_PATH;
  return { url: url.href };
}

export function buildWebhookConfiguration({
  name,
  kinds,
  caBundle,
  target,
  watchNamespace,
}: WebhookRegistration): KubeObject & { readonly webhooks: readonly object[] } {
  const rules = kinds.map(({ resource: { apiVersion, plural }, scope }) => {
    const [group, version] = apiVersion.split('/');
    return {
      apiGroups: [group],
      apiVersions: [version],
      resources: [plural],
      // A deletion is never refused, only warned about.
      operations: ['CREATE', 'UPDATE', 'DELETE'],
      scope,
    };
  });
  return {
    apiVersion: WEBHOOK_CONFIGURATIONS.apiVersion,
    kind: WEBHOOK_CONFIGURATIONS.kind,
    metadata: { name, labels: { 'app.kubernetes.io/name': 'manager-controller' } },
    webhooks: [
      {
        name: `validate.${GROUP}`,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        // An outage of ours must not block changes to a database. The controller checks everything again.
        failurePolicy: 'Ignore',
        timeoutSeconds: 5,
        clientConfig: { ...buildEndpoint(target), caBundle: Buffer.from(caBundle).toString('base64') },
        namespaceSelector: watchNamespace
          ? { matchLabels: { 'kubernetes.io/metadata.name': watchNamespace } }
          : {},
        rules,
      },
    ],
  };
}

export async function registerWebhook(
  { clientset, ...registration }: WebhookRegistration & { readonly clientset: Clientset },
  signal: AbortSignal,
): Promise<void> {
  await clientset.resource(WEBHOOK_CONFIGURATIONS).apply(buildWebhookConfiguration(registration), { signal });
}
