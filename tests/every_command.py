"""One run of each command that shares images among workers. Later ones read what earlier wrote."""


def every_command(corpus):
    images, truth = corpus.images, ["--truth", corpus.truth]
    topics = ["--topics", 3, "--iterations", 20]
    runs = [
        ["describe", images, "-o", "descriptors.npz"],
        ["codebook", images, "--words", 12, "-o", "codebook.npz"],
        ["quantize", images, "--codebook", "codebook.npz", "-o", "words.npz"],
        ["fit-lda", "words.npz", *topics, "-o", "lda/"],
        ["fit-slda", "words.npz", *topics, "-o", "topics.npz"],
        ["infer", "words.npz", "--model", "topics.npz", "-o", "labels/"],
        ["mask", corpus.truth, "--auto", "-o", "masked.npz"],
        ["refine", "topics.npz", "--images", images, "-o", "refined.npz"],
        ["sweep", "topics.npz", *truth, "--size", 3, "--iterations", 2, "-o", "/dev/null"],
        ["superpixel-gmm", images, "--superpixels", 30, "-o", "mixtures/"],
        ["maxent-train", images, *truth, "--sample-size", 2000, "-o", "tagger.npz"],
        ["maxent-predict", images, "--model", "tagger.npz", "-o", "boundaries.npz"],
        ["regions", "boundaries.npz", "-o", "hierarchy.npz"],
        ["segment", images, "--model", "topics.npz", "-o", "segmented/"],
        ["relabel", "labels", *truth, "-o", "named/"],
        ["objects", "labels", "-o", "objects/"],
        ["evaluate", "boundaries.npz", *truth, "--thresholds", 5, "-o", "scores.json"],
        ["measure", "labels", "--images", images, "--per", "region", "-o", "regions.csv"],
        ["sample", "labels", "-o", "sample.csv"],
        ["export", "labels", "--images", images, "--format", "labelme", "-o", "labelme/"],
        ["render", "labels", "--images", images, *truth, "-o", "report.html"],
        ["learn", images, *truth, "--features", "texture", "--steps", 10, "-o", "model.npz"],
    ]
    return [[*map(str, arguments), "--jobs", "2"] for arguments in runs]


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
