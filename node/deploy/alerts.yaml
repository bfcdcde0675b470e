# For Prometheus's `rule_files`. They take each scrape job for one cluster.
groups:
  - name: filbert
    rules:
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
        expr: filbert_memory_stored_bytes / filbert_memory_max_bytes > 0.9 and rate(filbert_evictions_total[10m]) == 0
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
