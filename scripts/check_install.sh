#!/usr/bin/env bash
# Install tmseg in a clean environment outside the checkout, and run segment, learn and paint.
# Usage: check_install.sh wheel|git      (git installs the last commit)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$root/${VENV:-.venv}/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# pip compiles nothing below, so each command would compile NumPy and SciPy again.
unset PYTHONDONTWRITEBYTECODE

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
clean/bin/python -c "from skimage import data, io; io.imsave('coins.png', data.coins())"
HF_HUB_OFFLINE=1 HF_HOME=$scratch/empty clean/bin/tmseg segment coins.png --objects -o coins.tif
clean/bin/python -c "import tifffile; assert tifffile.imread('coins.tif').max() == 24"
clean/bin/tmseg segment photos/ --config superpixel-gmm -o source/
clean/bin/tmseg render topics/ --images photos/ -o report.html
clean/bin/tmseg info clean/lib/python*/site-packages/tmseg/models/dinov2.npz >/dev/null
clean/bin/tmseg learn photos/ --truth topics/ --steps 20 -o model.npz
clean/bin/tmseg segment photos/ --model model.npz -o learnt/
exec 3< <(exec clean/bin/tmseg paint photos/ --masks masks/ --no-browser)
server=$!
trap 'kill "$server"; rm -rf "$scratch"' EXIT
read -r address <&3
clean/bin/python -c "
import sys, urllib.request as web
assert b'<canvas' in web.build_opener(web.ProxyHandler({})).open(sys.argv[1]).read()" "$address"
echo "The $1 install works."
