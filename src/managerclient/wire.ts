/** Manager's JSON. A reply of another shape is a failed read, never an empty one. Sizes are bytes. */
import * as z from 'zod/mini';

const text = z.nullish(z.string());
const count = z.nullish(z.number());
const flag = z.nullish(z.boolean());
const labels = z.nullish(z.record(z.string(), z.string()));

export const clusterReply = z.object({
  id: z.string(),
  name: text,
  host: text,
  port: count,
  auth_token: text,
  labels,
  force_tls_disabled: flag,
  force_non_ssl_session_port: flag,
  /** In the list only, and then as the mask `set`. */
  username: text,
  alternator_access_key_id: text,
});
export const clusterListReply = z.array(clusterReply);
export type WireCluster = z.infer<typeof clusterReply>;

const taskReply = z.object({
  id: z.string(),
  type: z.string(),
  name: text,
  enabled: flag,
  labels,
  schedule: z.object({
    cron: text,
    timezone: text,
    start_date: text,
    interval: text,
    window: z.nullish(z.array(z.string())),
    num_retries: count,
    retry_wait: text,
  }),
  /** Manager stores any JSON here as it was sent. What is no mapping sets no property, and must not fail the list. */
  properties: z.catch(z.nullish(z.record(z.string(), z.unknown())), null),
  status: text,
  success_count: count,
  last_success: text,
  last_error: text,
  next_activation: text,
  retry: count,
  suspended: flag,
});
/** No tasks is `null`. */
export const taskListReply = z.nullable(z.array(taskReply));
export type WireTask = z.infer<typeof taskReply>;

const runReply = z.object({ id: text, status: z.string(), cause: text, start_time: text, end_time: text });
export const historyReply = z.nullable(z.array(runReply));
export type WireRun = z.infer<typeof runReply>;

/** The progress differs by task type, and is a list for a backup validation. */
export const progressReply = z.object({ run: runReply, progress: z.optional(z.unknown()) });

const nodeReply = z.object({
  host: z.string(),
  host_id: text,
  dc: text,
  status: text,
  cql_status: text,
  rest_status: text,
  cql_cause: text,
  rest_cause: text,
});
export const nodesReply = z.nullable(z.array(nodeReply));
export type WireNode = z.infer<typeof nodeReply>;

export const versionReply = z.object({ version: z.string() });
export const suspendedReply = z.boolean();
export const suspensionReply = z.object({ allow_task_type: text });
export const errorReply = z.object({ message: z.string(), trace_id: text });

export interface ClusterBody {
  readonly name: string;
  readonly host: string;
  readonly port?: number;
  readonly auth_token?: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly force_tls_disabled: boolean;
  readonly force_non_ssl_session_port: boolean;
  readonly username?: string;
  readonly password?: string;
  readonly alternator_access_key_id?: string;
  readonly alternator_secret_access_key?: string;
  readonly ssl_user_cert_file?: string;
  readonly ssl_user_key_file?: string;
}

export const listBodySecrets = (body: ClusterBody): (string | undefined)[] => [
  body.auth_token,
  body.password,
  body.alternator_secret_access_key,
  body.ssl_user_key_file,
];

/** Manager refuses `""` for a date, so whatever has no value is left out. */
export interface TaskBody {
  readonly name?: string;
  readonly enabled: boolean;
  readonly labels: Readonly<Record<string, string>>;
  readonly schedule: {
    readonly cron?: string;
    readonly timezone?: string;
    readonly start_date?: string;
    readonly interval?: string;
    readonly window: readonly string[] | null;
    readonly num_retries?: number;
    readonly retry_wait?: string;
  };
  readonly properties: Readonly<Record<string, unknown>>;
  readonly tags: null;
}

const createListSchema = <T extends z.ZodMiniType>(item: T): z.ZodMiniType<z.output<T>[]> =>
  z.pipe(
    z.nullish(z.array(item)),
    z.transform((items) => items ?? []),
  );

const seriesReply = z.object({
  cluster_id: z.string(),
  task_id: z.string(),
  units: createListSchema(z.object({ keyspace: z.string(), tables: createListSchema(z.string()) })),
  snapshot_info: createListSchema(
    z.object({ snapshot_tag: z.string(), nodes: z.number(), size: z.number() }),
  ),
});
/** No snapshots is `null`. */
export const seriesListReply = z.nullable(z.array(seriesReply));
export type WireSeries = z.infer<typeof seriesReply>;

const tableFilesReply = z.object({
  keyspace: z.string(),
  table: z.string(),
  size: z.number(),
  /** Only this tells whose files they are: `backup/sst/cluster/ID/dc/NAME/node/ID/...`. */
  path: z.string(),
});
export const filesReply = z.nullable(z.array(z.object({ files: createListSchema(tableFilesReply) })));
export type WireTableFiles = z.infer<typeof tableFilesReply>;

const nullishString = z.nullish(z.string());
export const schemaReply = z.object({
  schema: createListSchema(
    z.object({ keyspace: nullishString, type: nullishString, name: nullishString, cql_stmt: nullishString }),
  ),
});

export type WireSchema = z.infer<typeof schemaReply>;

export const backupTargetReply = z.object({
  units: seriesReply.shape.units,
  dc: createListSchema(z.string()),
  Size: z.number(),
});

export const restoreTargetReply = z.object({
  Units: createListSchema(
    z.object({
      keyspace: z.string(),
      tables: createListSchema(
        z.object({ table: z.string(), size: z.number(), tombstone_gc: nullishString }),
      ),
    }),
  ),
  Views: createListSchema(z.object({ keyspace: z.string(), view: z.string(), type: z.string() })),
  Size: z.number(),
});

export type WireRestoreTarget = z.infer<typeof restoreTargetReply>;
