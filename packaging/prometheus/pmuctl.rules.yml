# Alerts on the series of `pmuctl export`. Test them with: promtool test rules pmuctl.rules.test.yml
groups:
  - name: pmuctl
    rules:
      # Drives often work well past 100%, so this is a time to plan, not a failure.
      - alert: NvmeWearHigh
        expr: pmuctl_nvme_smart_percent_used_ratio >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} has used
            {{ $value | humanizePercentage }} of its rated life

      - alert: NvmeSpareLow
        expr: pmuctl_nvme_smart_available_spare_ratio < pmuctl_nvme_smart_spare_threshold_ratio
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} has
            {{ $value | humanizePercentage }} of its spare capacity left

      - alert: NvmeCriticalWarning
        expr: pmuctl_nvme_smart_critical_warning > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} reports a critical warning;
            'pmuctl read smart_critical_warning' names it

      - alert: NvmeMediaErrors
        expr: increase(pmuctl_nvme_smart_media_errors_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} had data errors that it could not
            correct in the last hour

      - alert: NvmeResets
        expr: increase(pmuctl_nvme_resets_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} was reset in the last hour

      - alert: NvmeThrottling
        expr: >-
          rate(pmuctl_nvme_smart_thermal_t1_time_seconds_total[10m])
          + rate(pmuctl_nvme_smart_thermal_t2_time_seconds_total[10m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} slows itself to cool down for
            {{ $value | humanizePercentage }} of the time

      # This also covers drives that do not count their throttling.
      - alert: NvmeTooHot
        expr: >-
          increase(pmuctl_nvme_smart_warning_temp_time_seconds_total[15m])
          + increase(pmuctl_nvme_smart_crit_comp_time_seconds_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} was above its warning temperature
            in the last 15 minutes

      - alert: NvmeUnreadable
        expr: pmuctl_up{plugin="nvme"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Drive {{ $labels.serial }} on {{ $labels.instance }} has gone, or gives no numbers

      # A text file is still served after its writer has stopped.
      - alert: PmuctlStale
        expr: time() - pmuctl_read_timestamp_seconds > 900 and pmuctl_up == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            The values of {{ $labels.device }} on {{ $labels.instance }} are over 15 minutes old
