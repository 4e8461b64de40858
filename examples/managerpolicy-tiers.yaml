# One backup a day for every audited cluster, kept by day, week, month and year in one bucket.
apiVersion: manager-controller.io/v1alpha1
kind: ManagerPolicy
metadata:
  name: audited
spec:
  clusterSelector:
    matchLabels: { audited: 'true' }
  tasks:
    - name: nightly
      schedule:
        # Only the time of day. The tiers divide the days between them.
        cron: 'H H(1-4) * * *'
        timezone: Europe/Warsaw
      backup:
        location: ['s3:backups-{namespace}']
      tiers:
        daily: 7
        weekly: 4
        monthly: 12
        yearly: 7
      maxAge: 30h
