#!/usr/bin/env bash
# Install tmseg in a clean environment outside the checkout, and segment by all three methods.
# Usage: check_install.sh wheel|git      (git installs the last commit)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$root/${VENV:-.venv}/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [ "${1:?usage: check_install.sh wheel|git}" = wheel ]; then
  "$python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
  package=$(echo dist/*.whl)
else
  package=git+file://$root
fi
"$python" -m venv clean
clean/bin/python -m pip install -q --no-compile "$package"
mkdir photos
clean/bin/python -c "
from skimage import data, io
for name in 'coffee', 'chelsea': io.imsave(f'photos/{name}.png', getattr(data, name)())"
for method in topics gmm contours; do
  clean/bin/tmseg segment photos/ --method "$method" -o "$method/"
  clean/bin/python -c "from PIL import Image; assert len(Image.open('$method/coffee.png').getcolors()) > 1"
done
clean/bin/tmseg render topics/ --images photos/ -o report.html
clean/bin/tmseg info clean/lib/python*/site-packages/tmseg/models/dinov2.npz >/dev/null
echo "The $1 install works."
