# For Prometheus's `rule_files`. They take each scrape job for one cluster.
groups:
  - name: filbert
    rules:
      # It goes by what the job used to report, so it also fires if service discovery drops the members.
      - alert: FilbertDown
        expr: count by (job) (last_over_time(filbert_build_info[7d])) unless count by (job) (filbert_build_info)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No member answers."
      # The second half is for a loss that is accepted after an outage of more than an hour.
      - alert: FilbertDataLost
        expr: >-
          max by (job) (filbert_partition_losses_total) > min by (job) (min_over_time(filbert_partition_losses_total[1h]))
          or
          max by (job) (filbert_partition_losses_total) > max by (job) (last_over_time(filbert_partition_losses_total[7d] offset 1h))
        labels: { severity: critical }
        annotations:
          summary: "In the last hour some partitions lost every copy, and went on empty or from an older one."
      - alert: FilbertClusterReplaced
        expr: count by (job) (count by (job, id) (last_over_time(filbert_cluster_info[1h]))) > 1
        labels: { severity: critical }
        annotations:
          summary: "In the last hour members have founded a new cluster, which lacks the old one's data."
      - alert: FilbertPartitionsLost
        expr: max by (job) (filbert_partitions_lost) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Some partitions have no copy. `filbert status` names the members that they wait for."
      - alert: FilbertMemberCutOff
        expr: filbert_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach a quorum, and serves only its catalogs."
      - alert: FilbertNotSafe
        expr: min by (job) (filbert_cluster_safe) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Copies or voters are still not in place. Stop no member."
      - alert: FilbertMemberAbsent
        expr: max by (job) (filbert_cluster_absent_members) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A member is absent. Start it, or `filbert member remove` it."
      - alert: FilbertMemoryNearlyFull
        expr: (filbert_memory_stored_bytes + filbert_memory_overhead_bytes) / filbert_memory_max_bytes > 0.9 and rate(filbert_evictions_total[10m]) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its memory.max and evicts nothing, so it will soon refuse writes."
      - alert: FilbertJournalFailing
        expr: filbert_journal_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.instance }} is full or failing."
      - alert: FilbertCatalogNotConverging
        expr: filbert_catalogs_unconverged > 0 and rate(filbert_catalog_healed_ids_total[10m]) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has a catalog that is behind, and is not healing. See `filbert catalog keepers`."
