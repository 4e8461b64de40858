# A Prometheus rule file. The chart replaces the job selector with its release's.
# Every rule aggregates the instance away, so an alert keeps its identity when the leader changes.
# Each runbook_url is a path in the project. The chart's prometheusRule.runbookBaseUrl makes it a full URL.
# Each description gives a command to paste. A task's name may contain any character, so it is escaped for the shell.
groups:
  - name: manager-controller
    rules:
      - alert: ManagerBackupOverdue
        expr: |
          max by (job, namespace, cluster, type, task, task_name) (manager_controller_task_overdue{job="manager-controller", type="backup"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Task backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} is overdue.
          description: It has not succeeded when its schedule says it should have. `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}/{{ $labels.type }}/{{ $labels.task_name | reReplaceAll "[^\\w.-]" "\\$0" }}` shows its runs.
          runbook_url: docs/guides/alerts.md#managerbackupoverdue
      - alert: ManagerBackupStopped
        expr: |
          max by (job, namespace, cluster, type, task, task_name) (manager_controller_task_stopped{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Task backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} is stopped, because a run would purge snapshots.
          description: A backup was deleted in Manager. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` shows what is at stake and the command that confirms it.
          runbook_url: docs/guides/alerts.md#managerbackupstopped
      - alert: ManagerTaskOverdue
        expr: |
          max by (job, namespace, cluster, type, task, task_name) (manager_controller_task_overdue{job="manager-controller", type!="backup"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.type }}/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} is overdue.
          description: It has not succeeded when its schedule says it should have. `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}/{{ $labels.type }}/{{ $labels.task_name | reReplaceAll "[^\\w.-]" "\\$0" }}` shows its runs.
          runbook_url: docs/guides/alerts.md#managertaskoverdue
      - alert: ManagerTaskFailing
        expr: |
          max by (job, namespace, cluster, type, task, task_name) (manager_controller_task_failing{job="manager-controller"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.type }}/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} is failing.
          description: Its last run failed. `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}/{{ $labels.type }}/{{ $labels.task_name | reReplaceAll "[^\\w.-]" "\\$0" }}` shows the cause.
          runbook_url: docs/guides/alerts.md#managertaskfailing

      # While Manager is down these four would hold for the whole fleet. ManagerUnreachable speaks for them.
      - alert: ManagerTaskNotReady
        expr: |
          max by (job, namespace, cluster, type, task, task_name) (manager_controller_task_ready{job="manager-controller"}) == 0
          unless on (job) manager_controller_manager_up{job="manager-controller"} == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.type }}/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} differs from its spec.
          description: Manager does not have the task as declared. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` says why.
          runbook_url: docs/guides/alerts.md#managertasknotready
      - alert: ManagerTaskHealthUnknown
        expr: |
          max by (job, namespace, cluster, type, task, task_name) (manager_controller_task_health_unknown{job="manager-controller"}) == 1
          unless on (job) manager_controller_manager_up{job="manager-controller"} == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Task {{ $labels.type }}/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} has unknown health.
          description: Its runs cannot be read, so no alert would fire if they failed or stopped. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` says why.
          runbook_url: docs/guides/alerts.md#managertaskhealthunknown
      - alert: ManagerClusterHealthUnknown
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_health_unknown{job="manager-controller"}) == 1
          unless on (job) manager_controller_manager_up{job="manager-controller"} == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} has unknown health.
          description: Manager returns no usable response about its tasks or its nodes. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` shows the error.
          runbook_url: docs/guides/alerts.md#managerclusterhealthunknown
      - alert: ManagerClusterNotReady
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_ready{job="manager-controller"}) == 0
          unless on (job) manager_controller_manager_up{job="manager-controller"} == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} is not registered as declared.
          description: The object's Events and `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` say why.
          runbook_url: docs/guides/alerts.md#managerclusternotready

      - alert: ManagerClusterUnprotected
        expr: |
          min by (job, namespace, cluster) (manager_controller_cluster_protected{job="manager-controller"}) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} has no enabled backup that repeats.
          description: Declare a backup. If it needs none, set backupsRequired to false in its ManagerClusterConfig, or annotate its ManagerCluster with manager-controller.io/backups=not-needed. `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}` lists its tasks.
          runbook_url: docs/guides/alerts.md#managerclusterunprotected
      - alert: ManagerClusterBackupsDisabled
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_backups_disabled{job="manager-controller"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Every backup of cluster {{ $labels.namespace }}/{{ $labels.cluster }} is disabled.
          description: Its last backup was removed or suspended, so no snapshot is taken. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` shows which.
          runbook_url: docs/guides/alerts.md#managerclusterbackupsdisabled
      - alert: ManagerClusterDeleted
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_deleted{job="manager-controller"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The object of cluster {{ $labels.namespace }}/{{ $labels.cluster }} was deleted, and its backups have stopped.
          description: If its database still runs, apply the object and its tasks again. `manager-controller status -n {{ $labels.namespace }}` shows what Manager still has.
          runbook_url: docs/guides/alerts.md#managerclusterdeleted
      - alert: ManagerClusterBackupPartial
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_backup_partial{job="manager-controller"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The backups of cluster {{ $labels.namespace }}/{{ $labels.cluster }} omit some of its data.
          description: Run `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` to see which. Back it up, or exclude it by name, as in "!scratch".
          runbook_url: docs/guides/alerts.md#managerclusterbackuppartial
      - alert: ManagerClusterUnreachable
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_reachable{job="manager-controller"}) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Manager cannot reach cluster {{ $labels.namespace }}/{{ $labels.cluster }}.
          description: Check its nodes, their agents and the auth token with `manager-controller doctor {{ $labels.namespace }}/{{ $labels.cluster }}`.
          runbook_url: docs/guides/alerts.md#managerclusterunreachable
      - alert: ManagerRestoreFailed
        expr: |
          max by (job, namespace, cluster, restore, state) (manager_controller_restore_state{job="manager-controller", state="Failed"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Restore {{ $labels.namespace }}/{{ $labels.restore }} has failed.
          description: Its Failed condition gives the cause and how to retry. See `manager-controller describe mrestore/{{ $labels.namespace }}/{{ $labels.restore }}`.
          runbook_url: docs/guides/alerts.md#managerrestorefailed
      - alert: ManagerRestoreUnfinished
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_restore_unfinished{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A restore into {{ $labels.namespace }}/{{ $labels.cluster }} is unfinished.
          description: Views stay dropped and tombstone GC stays off until it is finished. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` shows the restore, whose status or an Event on the cluster says how.
          runbook_url: docs/guides/alerts.md#managerrestoreunfinished
      - alert: ManagerRestoreWaiting
        expr: |
          max by (job, namespace, cluster, restore, state) (manager_controller_restore_state{job="manager-controller", state=~"Pending|NeedsConfirmation"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Restore {{ $labels.namespace }}/{{ $labels.restore }} is making no progress.
          description: Its Ready condition says what it is waiting for. See `manager-controller describe mrestore/{{ $labels.namespace }}/{{ $labels.restore }}`.
          runbook_url: docs/guides/alerts.md#managerrestorewaiting
      - alert: ManagerDrillFailed
        expr: |
          max by (job, namespace, cluster, drill) (manager_controller_drill_failing{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The last drill of {{ $labels.namespace }}/{{ $labels.cluster }} failed.
          description: Its backups may not be restorable. `manager-controller describe mdrill/{{ $labels.namespace }}/{{ $labels.drill }}` says more.
          runbook_url: docs/guides/alerts.md#managerdrillfailed
      - alert: ManagerDrillOverdue
        expr: |
          max by (job, namespace, cluster, drill) (manager_controller_drill_overdue{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No drill of {{ $labels.namespace }}/{{ $labels.cluster }} has passed when one should have.
          description: Nothing shows that its recent backups can be restored. `manager-controller describe mdrill/{{ $labels.namespace }}/{{ $labels.drill }}` says more.
          runbook_url: docs/guides/alerts.md#managerdrilloverdue
      - alert: ManagerDrillTooSlow
        expr: |
          max by (job, namespace, cluster, drill) (manager_controller_drill_too_slow{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Restoring {{ $labels.namespace }}/{{ $labels.cluster }} took longer than maxRestoreTime.
          description: A real recovery would probably miss its target too. `manager-controller describe mdrill/{{ $labels.namespace }}/{{ $labels.drill }}` says more.
          runbook_url: docs/guides/alerts.md#managerdrilltooslow
      - alert: ManagerDrillNotReady
        expr: |
          max by (job, namespace, cluster, drill) (manager_controller_drill_ready{job="manager-controller"}) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The drill {{ $labels.namespace }}/{{ $labels.drill }} cannot run.
          description: It is invalid or paused, or lacks a cluster or a permission. `manager-controller describe mdrill/{{ $labels.namespace }}/{{ $labels.drill }}` says more.
          runbook_url: docs/guides/alerts.md#managerdrillnotready
      - alert: ManagerDrillResetFailed
        expr: |
          max by (job, namespace, cluster, drill, scratch) (manager_controller_drill_reset_failed{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The scratch cluster {{ $labels.namespace }}/{{ $labels.scratch }} may still contain the data of {{ $labels.cluster }}.
          description: The Job that empties it failed after drill {{ $labels.drill }}. `manager-controller status -n {{ $labels.namespace }}` names that Job. Delete it to retry.
          runbook_url: docs/guides/alerts.md#managerdrillresetfailed
      - alert: ManagerSnapshotMissing
        expr: |
          max by (job, namespace, cluster, task, task_name, problem) (manager_controller_backup_snapshot_problem{job="manager-controller", problem="NewestMissing"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The newest snapshot of backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} is not in its bucket.
          description: The run succeeded, but there is nothing to restore from it. See `manager-controller snapshots {{ $labels.namespace }}/{{ $labels.cluster }}`, and run the backup again with `manager-controller run {{ $labels.namespace }}/{{ $labels.cluster }}/backup/{{ $labels.task_name | reReplaceAll "[^\\w.-]" "\\$0" }}`.
          runbook_url: docs/guides/alerts.md#managersnapshotmissing
      - alert: ManagerSnapshotLacksFiles
        expr: |
          max by (job, namespace, cluster, task, task_name, problem) (manager_controller_backup_snapshot_problem{job="manager-controller", problem="MissingFiles"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The newest snapshot of backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} lacks files.
          description: Its run resumed after another backup had run, and Manager reported success. Run the backup again with `manager-controller run {{ $labels.namespace }}/{{ $labels.cluster }}/backup/{{ $labels.task_name | reReplaceAll "[^\\w.-]" "\\$0" }}`.
          runbook_url: docs/guides/alerts.md#managersnapshotlacksfiles
      - alert: ManagerSnapshotLacksNodes
        expr: |
          max by (job, namespace, cluster, task, task_name, problem) (manager_controller_backup_snapshot_problem{job="manager-controller", problem="FewerNodes"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The newest snapshot of backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} lacks some nodes.
          description: Manager skips nodes that are down. Find them with `manager-controller doctor {{ $labels.namespace }}/{{ $labels.cluster }}`, bring them back, and run the backup again.
          runbook_url: docs/guides/alerts.md#managersnapshotlacksnodes
      - alert: ManagerSnapshotShrunk
        expr: |
          max by (job, namespace, cluster, task, task_name, problem) (manager_controller_backup_snapshot_problem{job="manager-controller", problem="Shrunk"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The newest snapshot of backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} is under half the size of the one before.
          description: If no data was dropped on purpose, find the cause before the older snapshots are purged. `manager-controller snapshots {{ $labels.namespace }}/{{ $labels.cluster }}` shows their sizes.
          runbook_url: docs/guides/alerts.md#managersnapshotshrunk
      - alert: ManagerSnapshotsVanished
        expr: |
          max by (job, namespace, cluster, task, task_name, problem) (manager_controller_backup_snapshot_problem{job="manager-controller", problem="Vanished"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Snapshots of backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} were deleted before their retention expired.
          description: Something other than Manager deletes them. Look for a lifecycle rule on the bucket. `manager-controller snapshots {{ $labels.namespace }}/{{ $labels.cluster }}` lists what is left.
          runbook_url: docs/guides/alerts.md#managersnapshotsvanished
      - alert: ManagerSnapshotAnomaly
        expr: |
          max by (job, namespace, cluster, reason) (manager_controller_snapshot_hold{job="manager-controller", reason="Anomaly"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The database of {{ $labels.namespace }}/{{ $labels.cluster }} has lost over half of its data, or was replaced.
          description: The good snapshots are held. Restore from one, or if the change is intended, run the command that `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}` shows.
          runbook_url: docs/guides/alerts.md#managersnapshotanomaly
      - alert: ManagerSnapshotNotHeld
        expr: |
          max by (job, namespace, cluster, reason, snapshot_tag, state) (manager_controller_snapshot_hold{job="manager-controller", state=~"Pending|Failed"}) == 1
        for: 60m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.reason }} hold on {{ $labels.snapshot_tag }} of {{ $labels.namespace }}/{{ $labels.cluster }} does not protect it.
          description: A backup may purge it. `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}` gives the cause.
          runbook_url: docs/guides/alerts.md#managersnapshotnotheld
      - alert: ManagerSnapshotsUnknown
        expr: |
          max by (job, namespace, cluster, task, task_name) (manager_controller_backup_snapshots_unknown{job="manager-controller"}) == 1
          unless on (job) manager_controller_manager_up{job="manager-controller"} == 0
        for: 60m
        labels: { severity: warning }
        annotations:
          summary: The snapshots of backup/{{ $labels.task_name }} of {{ $labels.namespace }}/{{ $labels.cluster }} cannot be listed.
          description: No alert would fire if they were lost. `manager-controller snapshots {{ $labels.namespace }}/{{ $labels.cluster }}` shows the cause.
          runbook_url: docs/guides/alerts.md#managersnapshotsunknown
      - alert: ManagerRepairDeadlineNear
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_repair_at_risk{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} needs a complete repair soon.
          description: Start one now, and it can still end within gc_grace_seconds. See `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }} --repairs`.
          runbook_url: docs/guides/alerts.md#managerrepairdeadlinenear
      - alert: ManagerRepairDeadlinePassed
        expr: |
          min by (job, namespace, cluster) (manager_controller_cluster_repair_deadline_timestamp_seconds{job="manager-controller"}) < time()
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} was not repaired within gc_grace_seconds.
          description: Deleted rows can come back. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }} --repairs` says where the deadline comes from.
          runbook_url: docs/guides/alerts.md#managerrepairdeadlinepassed
      - alert: ManagerRepairDeadlineUnknown
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_repair_deadline_unknown{job="manager-controller"}) == 1
          unless on (job) manager_controller_manager_up{job="manager-controller"} == 0
        for: 60m
        labels: { severity: warning }
        annotations:
          summary: The repair deadline of cluster {{ $labels.namespace }}/{{ $labels.cluster }} is uncertain.
          description: Its repairs or its schema cannot be read. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }} --repairs` shows the cause.
          runbook_url: docs/guides/alerts.md#managerrepairdeadlineunknown
      - alert: ManagerConflict
        expr: |
          max by (job, namespace, cluster) (manager_controller_conflicts{job="manager-controller"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.cluster }} has a conflict.
          description: Another owner has a name that it declares in Manager. `manager-controller status {{ $labels.namespace }}/{{ $labels.cluster }}` gives the command that resolves it.
          runbook_url: docs/guides/alerts.md#managerconflict
      - alert: ManagerWorkWithheld
        expr: |
          max by (job, namespace, cluster, reason) (manager_controller_withheld{job="manager-controller"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A change to {{ $labels.namespace }}/{{ $labels.cluster }} is blocked ({{ $labels.reason }}).
          description: See the change and why it is blocked with `manager-controller plan -n {{ $labels.namespace }}`.
          runbook_url: docs/guides/alerts.md#managerworkwithheld
      - alert: ManagerPolicyNotReady
        expr: |
          max by (job, policy) (manager_controller_policy_ready{job="manager-controller"}) == 0
          unless on (job) max by (job) (manager_controller_manager_up{job="manager-controller"}) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The policy {{ $labels.policy }} has not given every cluster its tasks.
          description: A cluster may be without a backup. `manager-controller describe mpolicy/{{ $labels.policy }}` says why.
          runbook_url: docs/guides/alerts.md#managerpolicynotready
      - alert: ManagerDeletionsWithheld
        expr: |
          max by (job) (manager_controller_deletions_withheld{job="manager-controller"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The deletion circuit breaker is open, so the clean-up of deleted objects requires confirmation.
          description: Restore the objects, or confirm with the command in the Event on the ConfigMap scylla-manager-controller-state. `manager-controller plan` lists what is blocked.
          runbook_url: docs/guides/alerts.md#managerdeletionswithheld
      - alert: ManagerControllerStateFailing
        expr: |
          max by (job) (manager_controller_state_failing{job="manager-controller"}) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The controller cannot record deletions, so the tasks of deleted objects keep running.
          description: The StateUnreadable Event on the ConfigMap scylla-manager-controller-state says why. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managercontrollerstatefailing
      - alert: ManagerUnreachable
        expr: |
          max by (job) (manager_controller_manager_up{job="manager-controller"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The controller cannot reach Scylla Manager.
          description: Nothing is reconciled, and whether backups run is unknown. Check Manager and the controller's log. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managerunreachable
      - alert: ManagerClockSkewed
        expr: |
          max by (job) (abs(manager_controller_manager_clock_skew_seconds{job="manager-controller"})) > 60
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Scylla Manager's clock differs from the controller's.
          description: Manager starts runs and dates snapshots by its own clock. Check the time on both hosts. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managerclockskewed
      - alert: ManagerControllerBehind
        expr: |
          max by (job) (manager_controller_sync_delay_seconds{job="manager-controller"}) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A cluster's poll is more than ten minutes late.
          description: Its metrics are that old, so a failure may be undetected. Look for clusters whose requests time out, or raise --max-reconcile-rate. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managercontrollerbehind
      - alert: ManagerStatusNotWritten
        expr: |
          max by (job) (manager_controller_status_writes_failing{job="manager-controller"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The controller cannot write the status of some objects.
          description: Their conditions are out of date, and restores and requested runs cannot start. The controller's log says why. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managerstatusnotwritten
      - alert: ManagerShardsOverlap
        expr: |
          max by (job, namespace, cluster) (manager_controller_cluster_shard_overlap{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Two Managers run the tasks of cluster {{ $labels.namespace }}/{{ $labels.cluster }}.
          description: Two shards select it. Change their selectors, and then delete it from the other Manager. `manager-controller describe {{ $labels.namespace }}/{{ $labels.cluster }}` shows its ID in this one.
          runbook_url: docs/guides/alerts.md#managershardsoverlap
      - alert: ManagerControllerCacheStale
        expr: |
          max by (job, resource) (manager_controller_informer_staleness_seconds{job="manager-controller"}) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The controller no longer sees changes to {{ $labels.resource }}.
          description: It continues with its cached objects, so new backups and edits do not reach Manager. Its log says why. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managercontrollercachestale
      - alert: ManagerControllerForbidden
        expr: |
          max by (job, resource) (manager_controller_informer_forbidden{job="manager-controller"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The controller may not list {{ $labels.resource }}.
          description: It does not reconcile or monitor those objects. `manager-controller doctor` prints the command that grants the permission.
          runbook_url: docs/guides/alerts.md#managercontrollerforbidden
      # A leader has no manager_up until it has read its objects and the state ConfigMap.
      - alert: ManagerControllerNotSyncing
        expr: |
          max by (job) (manager_controller_leader{job="manager-controller"}) == 1
          unless on (job) manager_controller_manager_up{job="manager-controller"}
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The leader of {{ $labels.job }} has not begun to reconcile.
          description: Nothing reaches Manager and no backup is watched. The controller's log says which read fails. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managercontrollernotsyncing
      - alert: ManagerControllerNoLeader
        expr: |
          max by (job) (manager_controller_leader{job="manager-controller"}) == 0
          or absent(manager_controller_leader{job="manager-controller"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of {{ $labels.job }} is leading, or none is scraped.
          description: Nothing is reconciled and no other alert of this group can fire. Check the Pods and their Lease. Start with `manager-controller doctor`.
          runbook_url: docs/guides/alerts.md#managercontrollernoleader
