# Three members that find each other by DNS. First:
#
#   openssl rand -hex 32 > secret
#   filbert user root --role admin > users.toml
#   openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=filbert-ca -keyout ca.key -out ca.pem
#   openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=filbert-member -keyout member.key -out member.pem \
#     -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:filbert
#   kubectl create secret generic filbert --from-file=secret --from-file=users.toml \
#     --from-file=ca.pem --from-file=member.pem --from-file=member.key
#
# Clients in the namespace connect to filbert:5701, trust ca.pem, and expect the name `filbert` of every member.
apiVersion: v1
kind: Service
metadata:
  name: filbert
spec:
  clusterIP: None
  # No member is ready until it has found the others, nor while any copy is missing. They serve all the same.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: filbert }
  ports:
    - { name: grid, port: 5701 }
    - { name: http, port: 5700 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: filbert
spec:
  serviceName: filbert
  replicas: 3
  # The founders wait for each other. Updates still go one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: filbert }
  template:
    metadata:
      labels: { app.kubernetes.io/name: filbert }
    spec:
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 5701, fsGroup: 5701, seccompProfile: { type: RuntimeDefault } }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: filbert }
      containers:
        - name: filbert
          # Build it from the Dockerfile beside this file, and push it to your registry.
          image: registry.example/filbert:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:5701
            - --advertise=$(POD).filbert.$(NAMESPACE).svc:5701
            - --join=filbert.$(NAMESPACE).svc:5701
            - --expect=3
            - --data-dir=/data
            - --http=0.0.0.0:5700
            - --log-format=json
            - --secret-file=/etc/filbert/secret
            - --users=/etc/filbert/users.toml
            - --tls-ca=/etc/filbert/ca.pem
            - --tls-cert=/etc/filbert/member.pem
            - --tls-key=/etc/filbert/member.key
            - --tls-peer-name=filbert
            - --set=rebalance.delay=2m
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
          ports:
            - { name: grid, containerPort: 5701 }
            - { name: http, containerPort: 5700 }
          # It answers once it has read its journal.
          startupProbe: { httpGet: { path: /health/live, port: http, scheme: HTTPS }, periodSeconds: 2, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /health/live, port: http, scheme: HTTPS }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /health/ready, port: http, scheme: HTTPS }, periodSeconds: 2, failureThreshold: 1 }
          # memory.max is 70% of the limit.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: credentials, mountPath: /etc/filbert, readOnly: true }
      volumes:
        # The mode is 440 in octal.
        - { name: credentials, secret: { secretName: filbert, defaultMode: 288 } }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: filbert
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: filbert }
