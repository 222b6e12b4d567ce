# shellcheck shell=bash
# Starts the parts of a one-node Kubernetes. `inside` sources it, within the namespaces.

# `kubectl logs` needs a node address, and the kubelet refuses 127.0.0.1. This one, from the range
# kept for documentation, goes on the namespace's own loopback device.
node_ip=192.0.2.1

# start PROGRAM ARGUMENT...: runs a part in the background, with a log.
start() {
    "$@" >"${logs:?}/$1.log" 2>&1 &
}

# await WHAT COMMAND...: waits up to three minutes for a command to succeed.
await() {
    local what=$1 deadline=$((SECONDS + 180))
    shift
    until "$@" >/dev/null 2>&1; do
        if [ "$SECONDS" -ge "$deadline" ]; then
            echo "Gave up waiting for $what; the logs are in $logs" >&2
            return 1
        fi
        sleep 0.5
    done
}

# Keeps the kubelet and containerd from leaving files on the host or changing its settings.
isolate() {
    ip link set lo up
    ip address add "$node_ip/32" dev lo
    for folder in /run /var/lib /var/log /usr/libexec; do
        mount -t tmpfs tmpfs "$folder"
    done
    mount --bind -o ro /proc/sys /proc/sys
    findmnt -rn -t cgroup,cgroup2 -o TARGET | while read -r hierarchy; do
        mount -o remount,bind,ro "$hierarchy"
    done
}

write_credentials() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048 2>/dev/null
    cat >"$KUBECONFIG" <<EOF
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: admin}}]
clusters: [{name: local, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $PWD/api/apiserver.crt}}]
users: [{name: admin, user: {token: "$token"}}]
EOF
}

start_control_plane() {
    start etcd --data-dir /var/lib/etcd --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 \
        --initial-advertise-peer-urls http://127.0.0.1:2380 \
        --initial-cluster default=http://127.0.0.1:2380
    start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir api \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
        --kubelet-preferred-address-types InternalIP \
        --service-cluster-ip-range 127.1.0.0/24 --token-auth-file tokens.csv \
        --service-account-issuer local --service-account-key-file accounts.key \
        --service-account-signing-key-file accounts.key --disable-admission-plugins ServiceAccount
    await "the API server" kubectl get --raw /readyz
    local common=(--kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false)
    start kube-controller-manager "${common[@]}" --controllers job,nodelifecycle,deployment,replicaset
    start kube-scheduler "${common[@]}"
}

start_containerd() {
    mkdir cni
    echo '{"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}' >cni/lo.conflist
    cat >containerd.toml <<EOF
version = 2
root = "$PWD/containerd"
disabled_plugins = [
    "io.containerd.internal.v1.opt",
    "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs",
    "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:local"
restrict_oom_score_adj = true
disable_apparmor = true
disable_cgroup = true
cni.conf_dir = "$PWD/cni"
EOF
    start containerd --config containerd.toml
    await containerd ctr version
    ctr -n k8s.io images import image.tar >/dev/null
}

start_kubelet() {
    cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node_ip
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
featureGates: {KubeletInUserNamespace: true}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
EOF
    start kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --hostname-override localhost \
        --node-ip "$node_ip"
    await "the node" kubectl wait --for condition=Ready node/localhost --timeout 1s
}

# Starts everything, with its files in the current folder.
start_cluster() {
    export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/cache
    isolate
    write_credentials
    start_control_plane
    start_containerd
    start_kubelet
}
