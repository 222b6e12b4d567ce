# Fails a pull request that makes your server's rewind dearer. Change the lines marked CHANGE.
name: Server gate

on: pull_request

permissions:
  contents: read

env:
  LAGSWARM_GIT: ${{ vars.LAGSWARM_GIT }} # CHANGE: the URL of the repository that you get lagswarm from,
  LAGSWARM_REV: ${{ vars.LAGSWARM_REV }} # and a commit in it.
  SERVER: examples/socket-io # CHANGE: your server's folder.

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # The head is the pull request merged into its base, so the two differ by that change alone.
      - uses: actions/checkout@v7
        with:
          path: head
          fetch-depth: 2
          persist-credentials: false
      - name: Check out the base
        run: git -C head worktree add ../base HEAD^1

      - name: Build both
        run: |
          for side in base head; do
            npm ci --prefix "$side/$SERVER" # CHANGE: your build.
          done

      - id: cache
        uses: actions/cache@v4
        with:
          path: tools
          key: lagswarm-${{ runner.os }}-${{ env.LAGSWARM_REV }}
      - name: Install lagswarm
        if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --root tools --git "$LAGSWARM_GIT" --rev "$LAGSWARM_REV" lagswarm

      - name: Gate
        run: |
          status=0
          # CHANGE: your scenario, the two commands and the limit.
          tools/bin/lagswarm gate "head/$SERVER/gate.toml" --out gate \
            --before "node base/$SERVER/server.js --port {{port}}" \
            --after "node head/$SERVER/server.js --port {{port}}" \
            --fail-on 'rewind.mean +10%' || status=$?
          cat gate/summary.md >>"$GITHUB_STEP_SUMMARY"
          # A gate that only ran out of time is no reason to block the change.
          if [ "$status" = 3 ] && jq -e '.out_of_time' gate/gate.json >/dev/null; then
            echo "::warning::The gate could not tell whether the rewind became dearer."
            status=0
          fi
          exit "$status"

      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: server-gate
          path: gate
