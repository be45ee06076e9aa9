_target_: mlplab.data.FashionMNIST
batch_size: 256
val_fraction: 0.1
split_seed: 0
standardize: false # zero mean and unit variance on the training rows, per channel
shift: 0 # move each training image by up to this many pixels
flip: false # mirror half of the training images
root: null # null means $MLPLAB_DATA, or else the user's cache folder
mirror: null # a URL to download from in place of torchvision's
