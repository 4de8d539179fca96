- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    repo: file:///srv/repo
    case:
      # What is inside .git depends on git's version, so the last task describes each clone.
      watch: [/case/edited/file, /case/forced/file, /case/forced/untracked, /case/full]
      prepare: |
        apt-get update -qq
        apt-get install -qq --no-install-recommends git >/dev/null
        git config --system protocol.file.allow always
        chown lab: /srv
        sudo -u lab sh -e <<'END'
        export GIT_AUTHOR_DATE='1577836800 +0000' GIT_COMMITTER_DATE='1577836800 +0000'
        git config --global user.name Ann
        git config --global user.email ann@example.com
        commit() { echo $1 > file; git add .; git commit -qm $1; }
        git init -qb main /srv/part; cd /srv/part; commit part
        git init -qb main /srv/whole; cd /srv/whole; git submodule -q add /srv/part part; commit whole
        git init -qb main /srv/repo; cd /srv/repo
        commit one; git tag -am one v1; git branch dev
        for name in behind edited forced frozen to-branch to-tag to-commit moved; do git clone -q file:///srv/repo /case/$name; done
        git clone -q --depth 1 file:///srv/repo /case/old-shallow
        git clone -q --bare file:///srv/repo /case/old-bare
        commit two; git tag v2; commit three
        git checkout -q dev; commit dev
        git checkout -q --detach; commit pull; git update-ref refs/pull/1/head HEAD
        git checkout -q main
        git -C /case/moved remote set-url origin file:///case/frozen
        mkdir /case/full
        echo mine | tee /case/edited/file /case/forced/file /case/forced/untracked /case/full/file
        END
  tasks:
    - {name: Clone, git: {repo: "{{ repo }}", dest: /case/new/head}, register: head}
    - {name: A branch, git: {repo: "{{ repo }}", dest: /case/branch, version: dev, remote: up}, register: r}
    - {name: A tag, git: {name: "{{ repo }}", dest: /case/tag, version: v1}, register: r}
    - {name: A commit, git: {repo: "{{ repo }}", dest: /case/commit, version: 04a51eb330a4474721dd5e20a2747a9b7e3db71b}, register: r}
    - {name: Shallow, git: {repo: /srv/repo, dest: /case/shallow, version: dev, depth: 1}, register: r}
    - {name: One branch, git: {repo: "{{ repo }}", dest: /case/single, version: dev, single_branch: true}}
    - name: A refspec
      git: {repo: "{{ repo }}", dest: /case/pull, version: 6cc69681c3cd006895549cc74c0c476e825a6c31, refspec: "+refs/pull/*:refs/remotes/origin/pull/*"}
      register: r
    - {name: Bare, git: {repo: "{{ repo }}", dest: /case/bare, bare: true}, register: r}
    - {name: Submodules, git: {repo: /srv/whole, dest: /case/whole}, register: r}
    - {name: No submodules, git: {repo: /srv/whole, dest: /case/hollow, recursive: false}}
    - {name: Update, git: {repo: "{{ repo }}", dest: /case/behind}, register: r}
    - {name: Update a shallow one, git: {repo: "{{ repo }}", dest: /case/old-shallow, depth: 1, version: main}, register: r}
    - {name: Update a bare one, git: {repo: "{{ repo }}", dest: /case/old-bare, bare: true}, register: r}
    - {name: No update, git: {repo: "{{ repo }}", dest: /case/frozen, update: false}, register: r}
    - {name: To a branch, git: {repo: "{{ repo }}", dest: /case/to-branch, version: dev}, register: r}
    - {name: To a tag, git: {repo: "{{ repo }}", dest: /case/to-tag, version: v2}, register: r}
    - {name: To a commit, git: {repo: "{{ repo }}", dest: /case/to-commit, version: 04a51eb330a4474721dd5e20a2747a9b7e3db71b}, register: r}
    - {name: Another URL, git: {repo: "{{ repo }}", dest: /case/moved, version: v1}, register: r}
    - {name: Local changes, git: {repo: "{{ repo }}", dest: /case/edited}, register: r}
    - {name: Forced, git: {repo: "{{ repo }}", dest: /case/forced, version: v2, force: true}, register: r}
    - {name: Only ask, git: {repo: "{{ repo }}", clone: false, update: false, version: v1}, register: r}
    - {name: No such version, git: {repo: "{{ repo }}", dest: /case/frozen, version: nothing}}
    - {name: No such repository, git: {repo: /srv/nothing, dest: /case/never}}
    - {name: A folder in the way, git: {repo: "{{ repo }}", dest: /case/full}}
    - name: Describe
      shell:
        cmd: |
          for clone in new/head branch tag commit shallow single pull bare whole hollow behind old-shallow old-bare frozen to-* moved; do
            cd /case/$clone
            echo $clone: $(git remote; git config remote.origin.url; git rev-parse --symbolic-full-name HEAD; git log --format=%s)
            echo $(git for-each-ref --format='%(refname:short)=%(upstream:short)' refs/heads; cat file part/file 2>/dev/null)
          done
          git -C /case/single branch -r --format='%(refname)'
        chdir: /case
      register: r
